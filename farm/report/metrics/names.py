"""Lists every metric that farm has, and converts gauges into what prometheus_client sends or writes.

A *group* is one suite that was asked for, on one arch, with one kernel. Each new value of a label is a new series for
ever, so no label holds an error's text, and only the gauges of links.py hold a run id.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prometheus_client import CollectorRegistry
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

LAST_START = "farm_last_start_timestamp_seconds"
LAST_SUCCESS = "farm_last_success_timestamp_seconds"

# Avoid rewording these. While a Pushgateway holds two help texts for one metric, it logs all of that metric's series
# whenever it is read.
HELP = {
    "farm_cases": "Cases by verdict.",
    "farm_cases_planned": "Cases in the plan.",
    "farm_cases_finished": "Cases with a verdict other than not_run.",
    "farm_cases_covered": "Cases that ran on the kernel's own path, without falling back to another.",
    "farm_cases_without_series": "Cases that got no per-case series because of the cap.",
    "farm_findings": "Bugs that explain the failures of the suite or of the hunt.",
    "farm_finding_cases": "Failed cases that one finding explains.",
    "farm_hunt_cases": "Cases of the hunt by verdict.",
    "farm_hunt_cases_shared": "Failed cases of the hunt whose finding also explains a failure of the suites.",
    "farm_devices": "Devices that ran a case.",
    "farm_run_success": "1 if something ran, nothing failed or regressed, and nothing was left unrun.",
    "farm_run_duration_seconds": "Wall time of the whole run.",
    LAST_START: "When the run began.",
    "farm_last_completion_timestamp_seconds": "When the run ended, whatever its result.",
    LAST_SUCCESS: "When the last successful run ended.",
    "farm_report_timestamp_seconds": "When the run began, with the labels that lead to its report.",
    "farm_lost_run_timestamp_seconds": "When the last run began whose submitter got no result from the head.",
    "farm_run_info": "The device models and versions that the run used.",
    "farm_best_flops_per_second": "The fastest case of a dtype.",
    "farm_mean_flops_per_second": "The geometric mean over the timed cases of a dtype.",
    "farm_worst_error_over_bound_ratio": "The largest error among the passing cases of a dtype, over what is allowed.",
    "farm_changes": "Cases by how they changed since the baseline.",
    "farm_regressions": "Cases that are slower than in the baseline, are broken, or can no longer run.",
    "farm_time_over_baseline_ratio": "The geometric mean of time over the baseline's time.",
    "farm_device_healthy": "0 for a device that was found wrong or slow, 1 for one that ran cases and was not.",
    "farm_device_qualification": "1 for the verdict of farm qualify on a device.",
    "farm_device_cases": "Cases that a device ran.",
    "farm_device_cases_blamed": "Failed cases that are the fault of a device or its host.",
    "farm_device_speed_over_peers_ratio": "A device's speed over that of the others of its model.",
    "farm_device_clock_hertz": "The median clock just after a case was timed.",
    "farm_device_power_watts": "The median power just after a case was timed.",
    "farm_device_temperature_celsius": "The highest temperature just after a case was timed.",
    "farm_case_failed": "1 for a case that failed.",
    "farm_case_regressed": "1 for a case that counts in farm_regressions.",
    "farm_case_time_over_baseline_ratio": "For a case that got slower, its time over the baseline's.",
    "farm_case_time_seconds": "Median time of one launch.",
    "farm_case_flops_per_second": "Throughput at the median time.",
    "farm_case_bytes_per_second": "Operand traffic at the median time.",
    "farm_case_roofline_ratio": "Throughput as a share of what the model's peaks allow.",
    "farm_case_error_over_bound_ratio": "The largest error found, as a share of what is allowed.",
    "farm_case_allowance_used_ratio": "For the closest passes, the share of their allowance that they used.",
    "farm_progress_cases_planned": "Cases that the run under way has to run.",
    "farm_progress_cases_finished": "Cases that it has run.",
    "farm_progress_cases_failed": "Cases that have failed so far.",
    "farm_progress_last_result_timestamp_seconds": "When it last got a result on any arch, or else began.",
}


class Group(NamedTuple):
    suite: str
    arch: str
    kernel: str


def suite_labels(suites: Sequence[str]) -> Sequence[str]:
    """Return the suites of a run's groups. A run that only hunts has a job of its own, so its label meets no suite."""
    return suites or ("hunt",)


class Gauge(NamedTuple):
    name: str
    labels: dict[str, str]
    value: float | None


def labelled(gauges: Iterable[Gauge], group: Group, *, simulated: bool) -> list[Gauge]:
    """Add the group's labels to each gauge. Drop the gauges that have no value, as one NaN would spoil an average."""
    shared = group._asdict() | {"simulated": str(simulated).lower()}
    return [
        Gauge(name, shared | labels, value)
        for name, labels, value in gauges
        if value is not None and math.isfinite(value)
    ]


def registry_of(gauges: Iterable[Gauge]) -> CollectorRegistry:
    families: dict[str, GaugeMetricFamily] = {}
    for name, labels, value in gauges:
        if name not in families:
            families[name] = GaugeMetricFamily(name, HELP[name])
        assert value is not None
        families[name].add_sample(name, labels, value)

    class Fixed(Collector):
        def collect(self) -> Iterable[Metric]:
            return families.values()

    registry = CollectorRegistry()
    registry.register(Fixed())
    return registry
