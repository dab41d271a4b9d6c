"""Starts and stops the hook in this process. It waits for the program to import torch, and never does so itself.

A program may set variables that torch reads on import, and most Python processes of a launcher never need torch at all.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import util
from importlib.machinery import ModuleSpec
from types import ModuleType

from .spool import FAILED, TORCH, Record, Spool

FOLDERS_VARIABLE = "FARM_CAPTURE_FOLDERS"  # it has several if one capture runs inside another

_spools: dict[str, Spool] = {}
_undoers: list[Callable[[], object]] = []


def start_from_environment() -> None:
    for folder in filter(None, os.environ.get(FOLDERS_VARIABLE, "").split(os.pathsep)):
        with suppress(OSError):  # this process has outlived its capture
            start(folder)


def start(folder: str) -> None:
    """Count this process's calls in `folder` too, from now on."""
    _spools[folder] = Spool(folder)
    if len(_spools) == 1:
        sys.meta_path.insert(0, _watcher)
        _undoers.append(lambda: sys.meta_path.remove(_watcher))
        after_import("torch", _watch_torch)
    elif "torch" in sys.modules:
        count((TORCH, sys.modules["torch"].__version__))


def stop(folder: str) -> None:
    _spools.pop(folder, None)
    while _undoers and not _spools:
        _undoers.pop()()


def when_stopped(undo: Callable[[], object]) -> None:
    _undoers.append(undo)


def is_on() -> bool:
    return bool(_spools)


def count(record: Record) -> None:
    for spool in list(_spools.values()):
        spool.count(record)


def count_failure(error: Exception) -> None:
    count((FAILED, f"{type(error).__name__}: {error}"))


def after_import(name: str, act: Callable[[ModuleType], None]) -> None:
    """Call `act` with a module once the program has imported it, or now if it already has."""

    def guarded(module: ModuleType) -> None:
        try:
            act(module)
        except Exception as error:  # another version of a library must not end the program
            count_failure(error)

    if module := sys.modules.get(name):
        guarded(module)
    else:
        _watcher.awaited[name] = guarded
        when_stopped(lambda: _watcher.awaited.pop(name, None))


def _watch_torch(torch: ModuleType) -> None:
    count((TORCH, torch.__version__))
    from . import entry_points, kernels

    kernels.watch()
    entry_points.watch()


class _ImportWatcher:
    """This finder lets the others find a module, and adds a step to its loader."""

    def __init__(self) -> None:
        self.awaited: dict[str, Callable[[ModuleType], None]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if not (act := self.awaited.pop(name, None)):
            return None
        try:
            spec = util.find_spec(name)
        finally:
            self.awaited[name] = act  # the program may only be asking whether the module exists
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name and name in self.awaited:
                    del self.awaited[name]
                    act(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _after_fork() -> None:
    for spool in _spools.values():
        spool.start_afresh()


_watcher = _ImportWatcher()
os.register_at_fork(after_in_child=_after_fork)
