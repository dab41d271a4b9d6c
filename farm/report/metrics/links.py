"""Makes the gauges whose labels lead from an alert or a dashboard to a run's report. pushgateway.py pushes them.

They are the only ones that hold a run id, and cost one new series for each group of each run.
"""

from farm.report.links import reports_url
from farm.report.metrics.names import Gauge
from farm.results.summary.types import Summary
from farm.store.runs import StoredRun


def report_gauge(summary: Summary) -> Gauge:
    labels = {"run_id": summary.run_id, "result": summary.exit_code.name.lower(), "reports_url": reports_url()}
    return Gauge("farm_report_timestamp_seconds", labels, summary.started_at.timestamp())


def lost_run_gauge(run: StoredRun) -> Gauge:
    labels = {"run_id": run.run_id, "reports_url": reports_url()}
    return Gauge("farm_lost_run_timestamp_seconds", labels, run.started_at.timestamp())
