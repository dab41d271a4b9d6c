"""This module defines farm's exit codes, and the errors that `cli/main.py` shows as a message, not a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class FarmError(Exception):
    """The run cannot go on, for a reason that its user can act on."""

    exit_code = ExitCode.INCOMPLETE


class InputError(FarmError, ValueError):
    """A flag or a file is wrong. Nothing was started."""

    exit_code = ExitCode.BAD_INPUT


class MissingTool(FarmError):
    """A kernel needs a program or a package that this machine lacks, so that none of its cases can run here."""


class NothingCaptured(FarmError):
    """A captured program made no GEMM call that a case can stand for, so there is no suite."""


class Declined(NotImplementedError):
    """A case is unsupported, because a user's kernel raised NotImplementedError or the capability table says so.

    A NotImplementedError from inside PyTorch's own path does not become `Declined`: it counts as an error.
    """


def suggest(word: str, valid: Iterable[str]) -> str:
    """Return advice to end an error about `word`: the nearest valid name, or every valid name if none is near."""
    names = list(valid)
    nearest = get_close_matches(word.lower(), names, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
