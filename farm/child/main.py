"""Runs the child process, which serves one kernel on one device, case after case, until its supervisor hangs up.

Kernels may print, so the messages of `protocol.py` travel over two pipes of their own. Kernels may also crash or hang,
so the supervisor handles everything that must outlive the child: the deadline, the blame and the restart.
Given a socket as its last argument, the process becomes a template (`template.py`), and only its forked copies serve.
"""

import faulthandler
import gc
import importlib
import os
import resource
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pydantic_core import from_json

from farm.base.errors import MissingTool
from farm.base.frozen import Frozen
from farm.base.marks import NEW_TASK_MARK
from farm.base.version import VERSION
from farm.child.protocol import (
    Batch,
    Compiling,
    Done,
    Hello,
    Libraries,
    Loaded,
    Paused,
    Profiling,
    Ready,
    Refused,
)
from farm.gemm.interface import Gemm
from farm.gemm.problem import Problem
from farm.kernels.bound import Bound
from farm.kernels.float_state import kept_float_state
from farm.record.attempt import Verdict

# A GPU's profiler leaks host memory at every trace. The child restarts after growing this much, or else a long run
# would get it killed during some case.
_MAX_GROWTH_BYTES = 2 * 2**30
_NO_CORE_DUMPS = "HSA_DISABLE_COREDUMP_ON_EXCEPTION"


def serve(requests: BinaryIO, replies: BinaryIO) -> None:
    import psutil

    from farm.child.execute import Executor, failure_from
    from farm.child.identify import WrongDevice, identify, survey_gpus
    from farm.child.libraries import LibraryWatch
    from farm.child.timing.counters import Counters
    from farm.kernels.kinds import kind_of

    pid = os.getpid()

    def reply(message: Frozen) -> None:
        if os.getpid() != pid:  # this is a process that the kernel's module forked as it was imported
            os._exit(0)
        replies.write(message.model_dump_json().encode() + b"\n")
        replies.flush()

    if (line := requests.readline()) == b"\n":  # an empty line before `Hello` asks what GPUs there are
        reply(survey_gpus())
        line = requests.readline()
    # The version is checked first, because another version's `Hello` may have other fields.
    if (theirs := from_json(line)["farm_version"]) != VERSION:
        return reply(Refused(reason=f"{sys.executable} has farm {VERSION}, and its supervisor has {theirs}"))
    hello = Hello.model_validate_json(line)
    kind, timing = kind_of(hello.kernel), hello.settings.timing
    counters = Counters() if timing and timing.counters and hello.request.on_cpu else None
    try:
        device = identify(hello.request)
    except WrongDevice as error:
        return reply(Refused(reason=str(error)))
    executor = Executor(device, hello.settings, hello.kernel, lambda step: reply(Profiling(step=step)), counters)
    executor.may_profile = hello.may_profile
    scratch_folder, failure = Path(hello.scratch_folder), None
    try:
        # This must come before the first GEMM, at which PyTorch caches part of its choice of library.
        kind.steer(hello.kernel, on_gpu=executor.on_gpu, scratch_folder=scratch_folder)
    except RuntimeError as error:
        failure = failure_from(error, "the path could not be selected: ")
    if not executor.is_healthy():
        return reply(Refused(reason=f"{device.id} cannot multiply two small matrices"))
    os.environ["FARM_DEVICE_ID"] = device.id
    reply(Ready(device=device))
    executor.try_profiler()
    watch = LibraryWatch(hello.kernel)

    def report_libraries() -> None:
        if libraries := watch.news():
            reply(Libraries(libraries=libraries))

    try:
        with kept_float_state():
            bind = kind.load(hello.kernel, on_gpu=executor.on_gpu, scratch_folder=scratch_folder)
    except MissingTool as error:
        return reply(Refused(reason=str(error)))
    except Exception as error:
        failure = failure_from(error, "the kernel could not be loaded: ")
    if failure:
        return reply(Loaded(failure=failure))
    report_libraries()
    reply(Loaded())

    def end_turn() -> None:
        reply(Paused(task=number))
        requests.readline()

    def compile_and_bind(gemm: Gemm, problem: Problem) -> Bound:
        reply(Compiling(is_on=True))
        try:
            return bind(gemm, problem)
        finally:
            reply(Compiling(is_on=False))

    binder = compile_and_bind if kind.compiles else bind
    process, limit_bytes = psutil.Process(), 0
    for line in requests:
        batch = Batch.model_validate_json(line)
        executor.may_profile = batch.may_profile
        executor.lookahead.expect(batch.tasks)
        for number, task in enumerate(batch.tasks, batch.first_number):
            started = time.monotonic()
            with suppress(OSError):  # a kernel may have closed standard output
                os.write(1, NEW_TASK_MARK)
            outcome = executor.attempt(task, binder, end_turn if batch.takes_turns else lambda: None)
            needs_restart = executor.is_spoilt or (outcome.verdict == Verdict.ERROR and not executor.is_healthy())
            if executor.on_gpu:  # on a CPU, the operands themselves would count as growth
                resident_bytes = process.memory_info().rss
                limit_bytes = limit_bytes or resident_bytes + _MAX_GROWTH_BYTES
                needs_restart |= resident_bytes > limit_bytes
            if hello.shares_device and not needs_restart:
                executor.release_memory()
            report_libraries()
            duration_s = time.monotonic() - started
            reply(Done(task=number, outcome=outcome, needs_restart=needs_restart, duration_s=duration_s))
            if needs_restart or outcome.verdict.is_failure:
                break
    return None


def _import_torch() -> None:
    gc.disable()  # collecting while torch is imported finds nothing, and takes a tenth of the time
    for module in ("farm.child.execute", "farm.child.identify"):
        importlib.import_module(module)
    gc.freeze()  # or every full collection would walk all of torch
    gc.enable()


def _die_with(parent_pid: int) -> None:
    """Have Linux kill this process when its parent dies, since a hung kernel would never notice the pipe close."""
    if sys.platform == "linux":
        import ctypes
        import signal

        pr_set_pdeathsig = 1
        ctypes.CDLL(None).prctl(pr_set_pdeathsig, signal.SIGKILL)
    if os.getppid() != parent_pid:
        sys.exit("the supervisor is gone")


def _forbid_core_dumps() -> None:
    """Turn core dumps off. A GPU fault writes one as large as the card's memory, and those soon fill a node's disk."""
    if os.environ.setdefault(_NO_CORE_DUMPS, "1") != "0":
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))


def main() -> None:
    parent_pid, request_fd, reply_fd, *template_socket = map(int, sys.argv[1:])
    _die_with(parent_pid)  # before torch, which takes seconds to import
    _forbid_core_dumps()
    faulthandler.enable(all_threads=False)
    for fd in (request_fd, reply_fd):
        os.set_inheritable(fd, False)
    _import_torch()
    if template_socket:
        from farm.child.template import fork_children

        parent_pid, request_fd, reply_fd = arguments = fork_children(request_fd, reply_fd, *template_socket)
        sys.argv[1:] = map(str, arguments)
        _die_with(parent_pid)  # a fork clears this; the template in turn dies with the supervisor
    serve(os.fdopen(request_fd, "rb"), os.fdopen(reply_fd, "wb"))


if __name__ == "__main__":
    main()
