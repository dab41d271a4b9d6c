"""Tests the first page of help."""

import re

from farm.cli.main import main
from tests.support.commands import invoke


def test_the_help_lists_every_command_once_under_its_task():
    text = invoke("--help").output.partition("Run GEMMs:")[2]
    assert sorted(re.findall(r"^  (\w+)  +[A-Z]", text, re.MULTILINE)) == sorted(
        name for name, command in main.commands.items() if not command.hidden
    )
