"""Prepares what the page says of speed beside the roofline: a workload's time and gains, and the cliffs."""

from collections.abc import Iterator

from farm.base.text import time_text
from farm.report import wording
from farm.report.comparison import Table
from farm.report.html.parts import Listing, case_link
from farm.report.profiling import counter_notes
from farm.results.summary.types import Summary


def workload_tables(summary: Summary) -> Iterator[Table]:
    for workload in wording.workloads_to_show(summary):
        where = workload.arch, workload.kernel
        rows = [
            (case_link(one.title, one.case_id, *where), f"{one.share:.0%}", time_text(one.total_s), one.calls)
            for one in workload.costliest
        ]
        yield Table(wording.workload_title(workload), ("case", "share", "time", "calls"), rows)
        gains = [
            (
                case_link(one.title, one.case_id, *where),
                *(f"{one.gain_s / workload.total_s:.0%}", time_text(one.gain_s), f"{one.roof_share:.0%}"),
            )
            for one in workload.most_to_gain
            if one.gain_s
        ]
        yield Table(wording.gains_title(workload), ("case", "of the workload", "to gain", "now, of its roof"), gains)


def listings(summary: Summary) -> Iterator[Listing]:
    yield Listing(
        wording.CLIFFS_TITLE, [case_link(str(one), one.case_id, one.arch, one.kernel) for one in summary.cliffs]
    )
    yield Listing("Counters", list(counter_notes(summary)))
