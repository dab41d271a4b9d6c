"""Looks for false alarms by checking seeded random cases on kernels that are right.

python -m benchmarks.false_alarms [--cases 5000] [--seed 0] [--kind plain|awkward|quantized] [--seconds S]

The kernels are PyTorch, sums in other orders, and models of GPUs' matrix cores. An awkward case has offsets, batch
strides, a separate C or extreme inputs. A quantized one has block scales, weights or groups, for which there is no
model of matrix cores.
"""

import argparse
import math
import random
import sys
import time
from collections import Counter
from functools import cache
from itertools import chain
from types import SimpleNamespace

import torch

import farm
from benchmarks.random_cases import KINDS, MAX_K, random_case
from benchmarks.right_kernels import ORDERS, kernel_that_sums
from farm.child.execute import Executor, failure_from
from farm.child.identify import arch_at, identify
from farm.child.protocol import Task
from farm.kernels.builtin import BuiltinKind
from farm.kernels.capability import why_unsupported
from farm.kernels.spec import KernelSpec
from farm.record.attempt import Outcome, Verdict
from farm.record.fleet import DeviceRequest
from farm.record.settings import CheckSettings, Settings, TimingSettings
from farm.record.validation import ValidationReport
from farm.suite.known_bugs import load_known_bugs


def _fields(case):
    return case.normal_form()


def sweep(count, seed, draw=random_case):
    """Yield (case, kernel's name, report) twice for each case: for PyTorch, and for one other order of summing."""
    rng = random.Random(seed)
    arch = arch_at(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
    for _ in range(count):
        while why_unsupported(case := draw(rng), arch):
            pass
        order = rng.choice(ORDERS if arch == "cpu" else ORDERS[1:])  # the first would take a launch for each k
        if arch != "cpu" or not _is_known_to_crash(case):
            yield case, "torch", _report_of("torch", case, seed)
        yield case, order.__name__, _report_of(kernel_that_sums(order), case, seed)


def _report_of(kernel, case, seed, device=None):
    """Return the check's report. A RuntimeError counts as an alarm too, since a run would call it an `error`."""
    try:
        return farm.check(kernel, seed=seed, device=device, **_fields(case))
    except RuntimeError as error:
        return _as_report(failure_from(error))


def _as_report(outcome):
    return SimpleNamespace(passed=outcome.verdict == "passed", reason=outcome.reason, outcome=outcome)


def sweep_timed(count, seed, draw=random_case):
    """Yield (case, "torch, timed", outcome) for each case, after a whole attempt on the CPU with a few samples."""
    rng, device = random.Random(seed), identify(DeviceRequest(arch="cpu"))
    bind = BuiltinKind().load(KernelSpec(name="torch"), on_gpu=False)
    for _ in range(count):
        while why_unsupported(case := draw(rng), "cpu") or _is_known_to_crash(case):
            pass
        timing = TimingSettings(samples=7, rotating_mib=rng.choice([0, 1, 4]))
        executor = Executor(device, Settings(checks=CheckSettings(seed=seed), timing=timing), KernelSpec(name="torch"))
        yield case, "torch, timed", _as_report(executor.attempt(Task(case=case), bind))


def sweep_matrix_cores(count, seed, draw=random_case):
    """Yield (case, core's name, report) for cases that are cut down to a size that the slow models can run."""
    from benchmarks.matrix_cores import CORES, check_as, kernel_on  # only the tests' extra brings mmasim

    rng = random.Random(seed)
    for _ in range(count):
        arch, dtype = rng.choice(list(CORES))
        out_dtype = rng.choice(["f32", "f32", "f16", "bf16", *[dtype] * (dtype != "tf32")])
        sizes = {"m": rng.randint(1, 20), "n": rng.randint(1, 20), "k": rng.choice([1, 3, 16, 37, 64, 200])}
        while why_unsupported(case := draw(rng, dtype=dtype, out_dtype=out_dtype, **sizes), None):
            pass
        yield case, f"{arch}'s matrix cores", check_as(arch, kernel_on(arch, dtype), case)


def is_false_alarm(case, kernel, report, seed):
    """Return whether a check failed for any reason but a built-in known bug of PyTorch on this CPU."""
    if report.passed:
        return False
    ran_torch_on_the_cpu = kernel == "torch, timed" or (kernel == "torch" and not torch.cuda.is_available())
    if not (ran_torch_on_the_cpu and _is_a_known_bug(case, "torch", report)):
        return True
    # An entry could hide a false alarm in its cases, so they must pass without oneDNN, unless the bug is not its own.
    was_enabled, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, False
    try:
        again = _report_of("torch", case, seed, device="cpu")
    finally:
        torch.backends.mkldnn.enabled = was_enabled
    return not (again.passed or _is_a_known_bug(case, "native", again))


@cache
def _known_bugs():
    return load_known_bugs([])


def _bugs_covering(case, kernel):
    device = identify(DeviceRequest(arch="cpu", threads=torch.get_num_threads()))
    return [bug for bug in _known_bugs() if bug.covers("", case, kernel, device)]


def _is_known_to_crash(case):
    """Return whether PyTorch would take this process down. A run, whose kernels have their own, tries such cases."""
    return case.has_weights and any(Verdict.CRASHED in bug.symptoms for bug in _bugs_covering(case, "torch"))


def _is_a_known_bug(case, kernel, report):
    if isinstance(report, ValidationReport):
        outcome = Outcome(verdict=Verdict.MISMATCH, reason=report.reason, validation=report)
    else:
        outcome = report.outcome
    return any(bug.explains_outcome(outcome) for bug in _bugs_covering(case, kernel))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--kind", choices=KINDS, action="append", help="By default, every kind.")
    parser.add_argument("--seconds", type=float, default=math.inf, help="Stop after this long, shared among the kinds.")
    arguments = parser.parse_args()
    kinds = arguments.kind or KINDS
    alarms = [count_alarms(kind, arguments.cases, arguments.seed, arguments.seconds / len(kinds)) for kind in kinds]
    sys.exit(any(alarms))


def count_alarms(kind, count, seed, limit_s=math.inf):
    deadline = time.monotonic() + limit_s
    print(f"{kind.capitalize()} cases:", flush=True)
    checked, alarms, true_alarms, longest = Counter(), Counter(), 0, 0
    sweeps = (
        [sweep] if torch.cuda.is_available() else [sweep, sweep_timed, *[sweep_matrix_cores] * (kind != "quantized")]
    )
    for case, kernel, report in chain.from_iterable(each(count, seed, KINDS[kind]) for each in sweeps):
        checked[kernel] += 1
        longest += kernel == "torch" and case.k == MAX_K
        if is_false_alarm(case, kernel, report, seed):
            alarms[kernel] += 1
            print(f"{kernel}: {case.label}: {report.reason}\n    {_fields(case)}", flush=True)
        else:
            true_alarms += not report.passed
        if time.monotonic() > deadline:
            break
    for kernel, cases in checked.most_common():
        print(f"{kernel:<24}{alarms[kernel]} false alarms in {cases:,} cases")
    print(f"{longest} cases had k = {MAX_K:,}; {true_alarms} showed a known bug of PyTorch's")
    return alarms.total()


if __name__ == "__main__":
    main()
