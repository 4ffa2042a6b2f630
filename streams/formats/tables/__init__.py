"""Tables: named, typed columns, and the sources that they make.

A format writes a `table.Table`, and hands it to `store.TableStore`. From there, `choice` says which
columns make each source, `survey` learns what their types leave open, `doubts` refuses or warns,
and `columns` reads them. None of those needs pyarrow.
"""
