"""This package reads other tools' problem files. `suite/formats.py` chooses the importer for each file.

An importer turns its format into records: flat dictionaries that use hipBLASLt's keys, each of which describes one
GEMM. `records.py` then turns the records into a suite's cases. A format that may leave a type or a layout open gives
rows with farm's own keys instead, which `rows.py` completes.
"""
