"""This package reads tables: CSV and its like, as people, spreadsheets and other tools write them.

`sheet.py` finds a table's header and rows, `columns.py` says what its titles mean, and `read.py` makes the cases. Each
other module but `signs.py` describes one tool's family of tables.
"""
