"""The child process: one kernel on one device, case after case, until its supervisor hangs up.

Kernels crash, hang and print, so the conversation has two pipes of its own, and everything that must
outlive a crash (the deadline, the blame, the restart) is the supervisor's business.
"""

import faulthandler
import gc
import os
import sys
from pathlib import Path
from typing import BinaryIO

from farm.model.attempt import Verdict
from farm.model.base import Frozen
from farm.model.messages import Done, Hello, Loaded, Paused, Ready, Refused, Task

# A GPU's profiler keeps some of the host's memory at every trace, and in a long run a case would be killed for that.
_MAX_GROWTH_BYTES = 2 * 2**30


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    gc.disable()  # it finds nothing while torch is imported, and takes a tenth of the time
    import psutil

    from farm.device.execute import Executor, failure_from
    from farm.device.identify import WrongDevice, identify, survey_gpus
    from farm.device.kernels import load_kernel
    from farm.device.paths import select_path

    gc.freeze()  # or every full collection would walk all of torch
    gc.enable()

    def reply(message: Frozen) -> None:
        replies.write(message.model_dump_json().encode() + b"\n")
        replies.flush()

    if (line := requests.readline()) == b"\n":  # before it is greeted, a child may be asked what GPUs there are
        reply(survey_gpus())
        line = requests.readline()
    hello = Hello.model_validate_json(line)
    try:
        device = identify(hello.request)
    except WrongDevice as error:
        return reply(Refused(reason=str(error)))
    executor = Executor(device, hello.settings, hello.kernel.name)
    scratch_folder, failure = Path(hello.scratch_folder), None
    try:
        # Before the first GEMM, at which PyTorch caches part of the choice.
        select_path(hello.kernel.name, on_gpu=executor.on_gpu, scratch_folder=scratch_folder)
    except RuntimeError as error:
        failure = failure_from(error, "the path could not be selected: ")
    if not executor.is_healthy():
        return reply(Refused(reason=f"{device.id} cannot multiply two small matrices"))
    os.environ["FARM_DEVICE_ID"] = device.id
    reply(Ready(device=device))

    try:
        bind = load_kernel(hello.kernel, on_gpu=executor.on_gpu, scratch_folder=scratch_folder)
    except Exception as error:
        failure = failure_from(error, "the kernel could not be loaded: ")
    if failure:
        return reply(Loaded(failure=failure))
    reply(Loaded())

    def end_turn() -> None:
        reply(Paused())
        requests.readline()

    process, limit_bytes = psutil.Process(), 0
    for line in requests:
        task = Task.model_validate_json(line)
        outcome = executor.attempt(task, bind, end_turn)
        needs_restart = executor.is_spoilt or (outcome.verdict == Verdict.ERROR and not executor.is_healthy())
        if executor.on_gpu:  # on a CPU, the operands themselves would count
            resident_bytes = process.memory_info().rss
            limit_bytes = limit_bytes or resident_bytes + _MAX_GROWTH_BYTES
            needs_restart |= resident_bytes > limit_bytes
        if hello.shares_device and not needs_restart:
            executor.release_memory()
        reply(Done(outcome=outcome, needs_restart=needs_restart))
    return None


def _die_with(parent_pid: int) -> None:
    """A kernel that hangs would never notice its pipe closing."""
    if sys.platform == "linux":
        import ctypes
        import signal

        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
    if os.getppid() != parent_pid:
        sys.exit("the supervisor is gone")


def main() -> None:
    parent_pid, request_fd, reply_fd = map(int, sys.argv[1:])
    _die_with(parent_pid)  # before torch, which takes seconds to import
    faulthandler.enable(all_threads=False)
    for fd in (request_fd, reply_fd):
        os.set_inheritable(fd, False)
    serve(os.fdopen(request_fd, "rb"), os.fdopen(reply_fd, "wb"))


if __name__ == "__main__":
    main()
