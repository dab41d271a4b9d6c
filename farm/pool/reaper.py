"""Outlives a supervisor by a moment, to end whatever its kernels spawned and to remove its scratch folder.

It waits for its standard input to close, which even SIGKILL of the supervisor does. Descendants are known by
a mark in their environment, since they may have left the process group and the session. It runs as a bare
script, and imports only the standard library, to stay small.
"""

import contextlib
import os
import shutil
import signal
import sys
from pathlib import Path

MARK_VARIABLE = "FARM_SUPERVISOR"


def _kill_marked(mark: bytes) -> int:
    killed = 0
    for environment in Path("/proc").glob("[0-9]*/environ"):
        with contextlib.suppress(OSError):
            if mark in environment.read_bytes().split(b"\0"):
                os.kill(int(environment.parent.name), signal.SIGKILL)
                killed += 1
    return killed


if __name__ == "__main__":
    scratch_folder = sys.argv[1]
    if "detach" in sys.argv[2:] and os.fork():
        os._exit(0)
    sys.stdin.buffer.read()
    for _ in range(10):  # again, for what was forked in between
        if not _kill_marked(os.fsencode(f"{MARK_VARIABLE}={scratch_folder}")):
            break
    shutil.rmtree(scratch_folder, ignore_errors=True)
