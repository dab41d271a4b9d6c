"""Makes a child that has only done its imports into a template, from which later children are forked.

`farm/pool/template.py` is the supervisor's side. Each request is a line, and so is each answer. `FORK` comes with the
new child's three pipes on a socket, and is answered with its pid. A pid is answered with that child's exit code, or
with an empty line if it is still alive.
"""

import importlib
import os
import re
import socket
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import torch

from farm.base.marks import FORK

_GPU_DRIVER_FILE = re.compile(r"/dev/(nvidia|kfd|dri/|dxg)")


def fork_children(request_fd: int, reply_fd: int, socket_fd: int) -> tuple[int, int, int]:
    """Serve the supervisor. Only a forked child returns, with its parent's pid and its request and reply pipes."""
    template_pid = os.getpid()
    with (
        os.fdopen(request_fd, "rb") as requests,
        os.fdopen(reply_fd, "wb", buffering=0) as replies,
        socket.socket(fileno=socket_fd) as pipes,
    ):
        for line in requests:
            if line.decode().strip() != FORK:
                pid, status = os.waitpid(int(line), os.WNOHANG)
                replies.write(b"%d\n" % os.waitstatus_to_exitcode(status) if pid else b"\n")
                continue
            if reason := why_unsafe_to_fork():
                sys.exit(f"it is not safe to fork: {reason}")
            its_requests, its_replies, its_output = fds = socket.recv_fds(pipes, 1, 3)[1]
            if not (pid := os.fork()):
                _stand_alone(its_requests, its_replies, its_output)
                return template_pid, its_requests, its_replies
            with suppress(OSError):  # both sides do this, so that the group exists whichever of them runs first
                os.setpgid(pid, pid)
            for fd in fds:
                os.close(fd)
            replies.write(b"%d\n" % pid)
    sys.exit()


def why_unsafe_to_fork() -> str | None:
    """Return why a copy of this process might not work. Neither threads nor a GPU's driver survive a fork."""
    if (threads := psutil.Process().num_threads()) > 1:
        return f"it has {threads} threads"
    if torch.cuda.is_initialized():
        return "torch has initialised the GPU"
    # A library can initialise the driver without torch knowing, as `torch.cuda.is_available` itself does.
    files = (os.path.realpath(fd) for fd in Path("/proc/self/fd").iterdir())
    return next((f"it has opened {file}" for file in files if _GPU_DRIVER_FILE.search(file)), None)


def _stand_alone(request_fd: int, reply_fd: int, output_fd: int) -> None:
    """Give a forked child what a newly started one has of its own."""
    os.setpgid(0, 0)
    os.set_inheritable(request_fd, False)
    os.set_inheritable(reply_fd, False)
    os.dup2(output_fd, 1)
    os.dup2(output_fd, 2)
    os.close(output_fd)
    importlib.invalidate_caches()
    # Python's `random` reseeds itself at a fork, and torch seeds a GPU's generator when it initialises the GPU.
    np.random.seed()
    torch.default_generator.seed()
