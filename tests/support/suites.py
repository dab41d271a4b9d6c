"""Loads problem files for the tests of the formats."""

import json

from farm.suite.load import load_suites
from tests.support.commands import invoke


def load(reference, *include_dirs, filters=(), sets=()):
    return load_suites([str(reference)], [str(folder) for folder in include_dirs], filters, sets)[0]


def labels(suite, arch=None):
    return [entry.case.label for entry in suite.entries_for(arch).values()]


def notes(suite):
    """Return the notes of a table, but for the one on what was assumed, which nearly every table gets."""
    return [notice for notice in suite.notices if "farm assumed" not in notice]


def hints(suite, arch=None):
    return [entry.hints.given() for entry in suite.entries_for(arch).values()]


def cases_of(reference, *options):
    done = invoke("cases", reference, "--json", *options)
    assert done.exit_code == 0, done.output
    return [json.loads(line) for line in done.stdout.splitlines()]
