"""A summary as Prometheus gauges: metrics.prom, and the groups that go to a Pushgateway.

A *group* is one suite that was asked for, on one arch, with one kernel. No label holds a run id or an
error's text, since each new value would be a new series for ever.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from farm.model.attempt import Verdict
from farm.model.errors import ExitCode
from farm.model.summary import Result, Summary, count_verdicts
from farm.model.text import one_line

# Of each group, only this many cases get series of their own: failures first, then the largest.
MAX_CASES_WITH_SERIES = 1000
LAST_SUCCESS = "farm_last_success_timestamp_seconds"

_HELP = {
    "farm_cases": "Cases by verdict.",
    "farm_cases_planned": "Cases in the plan.",
    "farm_cases_finished": "Cases with a verdict other than not_run.",
    "farm_cases_covered": "Cases that ran on the kernel's own path, without falling back to another.",
    "farm_cases_without_series": "Cases that got no per-case series because of the cap.",
    "farm_devices": "Devices that ran a case.",
    "farm_run_success": "1 if something ran, nothing failed and nothing was left unrun.",
    "farm_run_duration_seconds": "Wall time of the whole run.",
    "farm_last_completion_timestamp_seconds": "When the run ended, whatever its result.",
    LAST_SUCCESS: "When the last successful run ended.",
    "farm_run_info": "The device models and versions that the run used.",
    "farm_case_failed": "1 for a case that failed.",
    "farm_case_time_seconds": "Median time of one launch.",
    "farm_case_flops_per_second": "Throughput at the median time.",
    "farm_case_error_over_bound_ratio": "The largest error found, as a share of what is allowed.",
}
_INFO_VERSIONS = ("farm", "torch", "rocm", "cuda", "hipblaslt", "rocblas", "cublas")


class Group(NamedTuple):
    suite: str
    arch: str
    kernel: str


class Gauge(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float


def gauges_by_group(summary: Summary) -> dict[Group, list[Gauge]]:
    groups = (Group(s, a, k) for s in summary.suites for a in summary.archs for k in summary.kernels)
    simulated = {"simulated": str(summary.simulated).lower()}
    return {
        group: [
            Gauge(name, group._asdict() | simulated | labels, value)
            for name, labels, value in _gauges(summary, group)
            if math.isfinite(value)  # one NaN would spoil every average
        ]
        for group in groups
    }


def registry_of(gauges: Iterable[Gauge]) -> CollectorRegistry:
    families: dict[str, GaugeMetricFamily] = {}
    for name, labels, value in gauges:
        families.setdefault(name, GaugeMetricFamily(name, _HELP[name])).add_sample(name, labels, value)

    class Fixed(Collector):
        def collect(self) -> Iterable[Metric]:
            return families.values()

    registry = CollectorRegistry()
    registry.register(Fixed())
    return registry


def render_metrics(summary: Summary) -> str:
    gauges = (gauge for of_group in gauges_by_group(summary).values() for gauge in of_group)
    return generate_latest(registry_of(gauges)).decode()


def _gauges(summary: Summary, group: Group) -> Iterator[Gauge]:
    results = [result for result in summary.results_of(group.arch, group.kernel) if group.suite in result.suites]
    counts = count_verdicts(results)
    ran = [result for result in results if result.verdict.has_run]
    success = (
        bool(ran)
        and not counts[Verdict.NOT_RUN]
        and not any(result.verdict.is_failure for result in ran)
        and summary.exit_code != ExitCode.INTERRUPTED
    )
    used = {result.device for result in ran}
    for verdict, count in counts.items():
        yield Gauge("farm_cases", {"verdict": verdict.value}, count)
    yield Gauge("farm_cases_planned", {}, len(results))
    yield Gauge("farm_cases_finished", {}, len(results) - counts[Verdict.NOT_RUN])
    yield Gauge("farm_cases_covered", {}, sum(result.covers_its_path for result in ran))
    yield Gauge("farm_cases_without_series", {}, max(0, len(ran) - MAX_CASES_WITH_SERIES))
    yield Gauge("farm_devices", {}, len(used))
    yield Gauge("farm_run_success", {}, success)
    yield Gauge("farm_run_duration_seconds", {}, summary.duration_s)
    yield Gauge("farm_last_completion_timestamp_seconds", {}, summary.finished_at.timestamp())
    if success:
        yield Gauge(LAST_SUCCESS, {}, summary.finished_at.timestamp())
    setups = {
        (device.model, *(device.versions.get(name, "") for name in _INFO_VERSIONS))
        for device in summary.devices
        if device.id in used
    }
    for setup in sorted(setups):
        yield Gauge("farm_run_info", dict(zip(("model", *_INFO_VERSIONS), setup, strict=True)), 1)
    ran.sort(key=lambda result: (not result.verdict.is_failure, -_work(result), result.case_id))
    for result in ran[:MAX_CASES_WITH_SERIES]:
        yield from _case_gauges(result)


def _work(result: Result) -> int:
    # Not its measured time, which would move cases in and out of the cap from night to night.
    return math.prod(int(result.case[size]) for size in ("m", "n", "k", "batch"))


def _case_gauges(result: Result) -> Iterator[Gauge]:
    labels = {
        "case_id": result.case_id,
        "name": one_line(result.name, limit=100),
        "shape": one_line(result.label, limit=100),
        "dtype": result.case["dtype"],
    }
    if result.verdict.is_failure:
        yield Gauge("farm_case_failed", labels | {"verdict": result.verdict.value}, 1)
    if result.time_s is not None and result.tflops is not None:
        yield Gauge("farm_case_time_seconds", labels, result.time_s)
        yield Gauge("farm_case_flops_per_second", labels, result.tflops * 1e12)
    if result.validation is not None:
        yield Gauge("farm_case_error_over_bound_ratio", labels, result.validation.error_over_bound)
