"""A file or folder for each way of storing rows."""
