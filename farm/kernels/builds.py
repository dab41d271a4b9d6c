"""Reads the `--build` arguments, and says why a build cannot start on the machine that asks.

`run.submission` puts every kernel under every build. A supervisor asks again on its own node before it starts a child.
"""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from farm.base.errors import InputError
from farm.kernels.c.opening import THREAD_VARIABLES
from farm.kernels.spec import BUILD_NAME, Build

PYTHON = "python"
_LIBRARY_PATH, _PRELOAD, _PYTHON_PATH = "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH"
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_USAGE = "write NAME, NAME:VARIABLE=VALUE or NAME:python=PATH"
# These choose the device, which all the builds of a run share.
_MASKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


def parse_builds(arguments: Sequence[str]) -> tuple[Build, ...]:
    """Return the builds in the order in which they were first named. A repeated name adds to its build."""
    settings: dict[str, dict[str, str]] = {}
    for argument in arguments:
        name, has_setting, setting = argument.partition(":")
        if not BUILD_NAME.fullmatch(name):
            raise InputError(f"--build {argument}: a name has only letters, digits and . _ + -; {_USAGE}")
        own = settings.setdefault(name, {})
        if has_setting:
            key, has_value, value = setting.partition("=")
            if problem := why_not_a_key(key) if has_value else _USAGE:
                raise InputError(f"--build {argument}: {problem}")
            if own.setdefault(key, _anchored(key, value)) != _anchored(key, value):
                raise InputError(f"--build {name} sets {key} twice; give the other build a name of its own")
    return tuple(Build(name=name, python=own.pop(PYTHON, None), environment=own) for name, own in settings.items())


def why_not_a_key(key: str) -> str | None:
    if key in _MASKS:
        return f"all builds run on the same device, so set {key} for farm itself"
    if key in THREAD_VARIABLES:  # a child sets its threads itself, so the builds would not differ
        return f"farm gives all builds the same threads, so {key} would have no effect; choose them with --workers"
    return None if _VARIABLE.fullmatch(key) else f"'{key}' is neither the name of a variable nor {PYTHON}"


def cannot_start(name: str) -> str:
    """Return the words with which every message about a build that cannot start begins."""
    return f"build {name} cannot start: "


def why_not_here(build: Build) -> str | None:
    """Return which of the build's files this machine lacks.

    The loader and Python skip a path that does not exist, and the run would then test whatever is installed.
    """
    if build.python is not None and not shutil.which(build.python):
        return f"{cannot_start(build.name)}its Python, '{build.python}', is not a program on this machine"
    for key in (_LIBRARY_PATH, _PRELOAD, _PYTHON_PATH):
        paths = _entries(key, build.environment.get(key, ""))
        # What follows the first folder of a search path is often inherited, and may well be stale.
        for path in paths if key == _PRELOAD else paths[:1]:
            if path.startswith("/") and not os.path.exists(path):  # noqa: PTH110 (`Path.exists` may raise)
                return f"{cannot_start(build.name)}{path}, in its {key}, does not exist"
    return None


def should_load_other_files(one: Build, other: Build) -> bool:
    """Return whether the builds differ in where they look for libraries, and not only in switches."""
    keys = (_LIBRARY_PATH, _PRELOAD)
    return one.python != other.python or any(one.environment.get(key) != other.environment.get(key) for key in keys)


def library_places(build: Build) -> list[str]:
    """Return the folders and files from which the build asks for libraries to be loaded."""
    keys = (_LIBRARY_PATH, _PRELOAD, _PYTHON_PATH)
    return [path for key in keys for path in _entries(key, build.environment.get(key, ""))]


def loader_places(build: Build) -> list[str]:
    """Return the folders and files that the build gives the loader, as far as they are plain paths."""
    paths = (path for key in (_LIBRARY_PATH, _PRELOAD) for path in _entries(key, build.environment.get(key, "")))
    return [path for path in paths if path.startswith("/") and "$" not in path]


def _entries(key: str, value: str) -> list[str]:
    return list(filter(None, re.split("[: ]" if key == _PRELOAD else ":", value)))


def _anchored(key: str, value: str) -> str:
    """Return a setting with its paths made absolute, so that it means the same on a resume and in a repro script."""
    if key not in (PYTHON, _LIBRARY_PATH, _PRELOAD, _PYTHON_PATH):
        return value

    def absolute(path: str) -> str:
        is_looked_up = path.startswith("$") or (key in (PYTHON, _PRELOAD) and "/" not in path)
        # A link is kept, since a virtual environment's Python is one.
        return path if is_looked_up else str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111 (it may raise)

    return absolute(value) if key == PYTHON else ":".join(map(absolute, _entries(key, value)))
