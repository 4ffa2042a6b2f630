"""Lists of names as people save them: their lines, and the row or file that each one means."""
