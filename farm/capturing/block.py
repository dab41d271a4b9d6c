"""Implements `farm.capture`, which captures the GEMMs of a `with` block, in this process and in its children."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from farm.base.errors import FarmError
from farm.capturing.session import Session
from farm.hook import install


@contextmanager
def capture(out: str | os.PathLike[str]) -> Iterator[None]:
    """Write the GEMMs that PyTorch runs during the block to the suite `out`, as `farm capture` does for a program.

    The suite is written even if the block raises, and the notes on it go to standard error. This raises
    `farm.InputError` at the start if `out` exists or cannot be written, and `farm.NothingCaptured` at the end of a
    block that ran no GEMM.
    """
    # Under `farm capture` the hook is loaded already, by another name, and an operator takes only one such kernel.
    hook = sys.modules.get("_farm_hook.install", install)
    session, owner = Session(Path(out), Path(sys.argv[0] if sys.argv else "").name or "a program"), os.getpid()
    has_failed = True
    try:
        hook.start(str(session.folder))
        with _environment(session.variables()):
            yield
        has_failed = False
    finally:
        hook.stop(str(session.folder))
        if os.getpid() == owner:  # a forked child may leave the block too
            try:
                print(*session.finish(), sep="\n", file=sys.stderr)
            except FarmError as error:
                if not has_failed:
                    raise
                print(f"farm: {error}", file=sys.stderr)  # the block's own exception matters more


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
