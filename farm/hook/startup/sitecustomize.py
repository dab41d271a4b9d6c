"""Starts the hook in each Python process of a captured program. A capture puts this folder first on PYTHONPATH.

Python imports only the first `sitecustomize` that it finds, so this one then steps aside for the program's own.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))


def start_the_hook() -> None:
    from importlib import import_module, util

    spec = util.spec_from_file_location("_farm_hook", os.path.join(os.path.dirname(HERE), "__init__.py"))
    assert spec is not None
    sys.modules[spec.name] = util.module_from_spec(spec)
    import_module("_farm_hook.install").start_from_environment()


def step_aside() -> None:
    sys.path[:] = [folder for folder in sys.path if folder != HERE]
    this_module = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this_module)  # the import that is under way expects an entry


try:
    if sys.version_info >= (3, 9):
        start_the_hook()
finally:
    step_aside()
