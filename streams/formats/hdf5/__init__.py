"""HDF5 files.

Opening one takes three steps. Its `catalog` says where each split keeps each source, from a dialect
or from the arrays' names. `columns` turns each such location into a column, and `readers.choice`
picks what reads its bytes. Rows are read only when they are asked for.
"""
