"""Runs one night after another into a runs folder, with the real scheduler and baselines but no device."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

from farm.record.events import Finished, Notice
from farm.results.summary.replay import summarise
from farm.run.accepting import learn_from_run
from farm.run.earlier_runs import RelatedRuns, baseline_for, named_baseline
from farm.run.session import report
from farm.store.journal import JournalWriter
from tests.support.world import TWO_NODES, World


class Nightly:
    """Its cases are named case-1, case-2 and so on, and its runs night-1, night-2 and so on."""

    def __init__(self, runs_dir, cases=10, noise=0.0, rng=None, with_reports=False):
        self.runs_dir, self.cases, self.noise, self.rng, self.nights = runs_dir, cases, noise, rng, 0
        self.with_reports = with_reports
        self.started_at = datetime.now(UTC) - timedelta(days=1000)

    def run(self, times=None, every=1.0, failing=(), hours_later=24, suites=("nightly",), cases=None, **flags):
        """Run a night in which case m takes `times[m]`, or else `every`, times its usual time. Return the summary."""

        def time_s(device, m):
            return 1e-3 * (times or {}).get(m, every) * (self.rng.lognormvariate(0, self.noise) if self.noise else 1)

        self.nights, self.started_at = self.nights + 1, self.started_at + timedelta(hours=hours_later)
        flags = {"baseline": "accepted", "runs_dir": self.runs_dir} | flags
        world = World(cases or self.cases, TWO_NODES, lambda device, m: m in failing, time_s=time_s, **flags)
        own = {"run_id": f"night-{self.nights}", "started_at": self.started_at, "suites": suites}
        world.replan(**own, settings=world.plan.request.settings())
        baseline, notices = named_baseline("accepted", self.runs_dir), []
        if baseline is None:
            baseline, notices = baseline_for(world.plan, RelatedRuns(world.plan))
        world.replan(baseline=baseline).run()
        plan, self.folder = world.plan, self.runs_dir / own["run_id"]
        events = [*(Notice(message=one) for one in notices), *world.journal, Finished()]
        with closing(JournalWriter.create(self.folder, plan)) as journal:
            journal.append(*events)
        problems = learn_from_run(plan, self.folder)
        return report(plan, self.folder, (), problems) if self.with_reports or problems else summarise(plan, events)


def slower(summary):
    return sorted(int(one.name.removeprefix("case-")) for one in summary.comparison.regressions if one.ratio)
