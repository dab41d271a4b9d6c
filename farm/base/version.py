"""This module holds the version of farm, and the version of each file format that users store."""

VERSION = "0.3.0"

# Raise a number when a reader of the old layout would misread the new one. tests/fixtures has a sample of each.
SUITE_FORMAT = 1
KNOWN_BUGS_FORMAT = 1
JOURNAL_FORMAT = 2  # format 2 only adds events and fields, so a journal in format 1 needs no conversion
SUMMARY_FORMAT = 1
DIGEST_FORMAT = 1
HISTORY_FORMAT = 1
HUNT_FORMAT = 1
BISECTION_FORMAT = 1
ACCEPTED_FORMAT = 1
NIGHT_FORMAT = 1
