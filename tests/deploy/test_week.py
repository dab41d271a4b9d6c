"""Ten nights in the life of a nightly's owner. `make test-week` runs them, and prints what the owner saw each morning.

Each night checks the job's exit code, the message of `--notify`, the alerts, what Alertmanager sent, and the panels.
What the owner does in between, they do with the runbook's commands and the links that they were sent.
"""

import re
import time
from contextlib import closing
from typing import NamedTuple
from urllib.request import urlopen

import pytest

from tests.deploy.site import deployed, runbook_commands
from tests.support.clusters import free_port
from tests.support.commands import read_summary
from tests.support.proxy import Proxy
from tests.support.webhook import SECRET

pytestmark = [pytest.mark.week, pytest.mark.timeout(2400)]
OUTAGE_S = 30
REASON = "the new library trades speed for accuracy"  # the runbook's


class Morning(NamedTuple):
    exit_code: int
    told: list[str]  # the first words of the titles of --notify's messages
    alerts: list[str]
    alertmanager_sent: list[str]
    panels: str


def panels_text(all_green, failed, regressions, passed, known=0, findings=0):
    return f"all green {all_green}; failed {failed}; regressions {regressions}; {passed=} {known=} {findings=}"


GREEN = panels_text("Yes (green)", "0 (green)", "0 (green)", passed=10)
BUG = panels_text("No (red)", "1 (red)", "1 (red)", passed=9, findings=1)
KNOWN = panels_text("Yes (green)", "0 (green)", "0 (green)", passed=9, known=1)
SLOW = panels_text("No (red)", "0 (green)", "9 (red)", passed=9, known=1)
WEEK = {
    "green": Morning(0, [], [], [], panels_text("Yes (green)", "0 (green)", "not compared (text)", passed=10)),
    "green again": Morning(0, [], [], [], GREEN),
    "a new bug": Morning(1, ["FAILED"], ["FarmCasesFailing"], ["FarmCasesFailing is firing"], BUG),
    "the same bug": Morning(1, [], ["FarmCasesFailing"], [], BUG),
    "declared known": Morning(0, ["RECOVERED"], [], ["FarmCasesFailing is resolved"], KNOWN),
    "a fourfold slowdown": Morning(1, ["FAILED"], ["FarmRegression"], ["FarmRegression is firing"], SLOW),
    "still slow": Morning(1, [], ["FarmRegression"], [], SLOW),
    "accepted": Morning(0, ["RECOVERED"], [], ["FarmRegression is resolved"], KNOWN),
    "the head unreachable": Morning(0, [], [], [], KNOWN),
    "the head gone": Morning(
        3,
        ["COULD NOT START"],
        ["FarmRunLost"],
        ["FarmRunLost is firing"],
        panels_text("No (red)", "no result (text)", "not compared (text)", passed=None, known=1),
    ),
}


class Owner:
    """After `wakes`, it has that night's `job`, `run_id`, `report` (a URL), `message`, `alerts` and `fleet`."""

    def __init__(self, site, folder):
        self._site, self._folder, self._alerts_sent, self.outputs = site, folder, 0, []
        self.known_bugs, self.nights = [], []

    def start(self, night, *flags, **options):
        self.nights.append(night)
        return self._site.start_job("farm-nightly", night, *self.known_bugs, *flags, **options)

    def night(self, night, *flags):
        self.wakes(self.start(night, *flags))

    def wakes(self, job):
        night, watched = self.nights[-1], self._site.watched
        self.job, expected = job.finish(timeout_s=600), WEEK[night]
        self.outputs.append(job.output)
        messages, self.alerts, self.fleet = self._site.chat.take(), watched.alerts(), watched.panels()
        self.message = "".join(one["message"] for one in messages)
        for title in set(expected.alertmanager_sent) if job.exit_code == expected.exit_code else ():
            watched.message_titled(title)
        # A message that nobody expected, and that comes later than this, counts against the next night.
        sent = [one["title"] for one in watched.messages[self._alerts_sent :]]
        self._alerts_sent += len(sent)
        told = [one["title"].partition(":")[0] for one in messages]
        seen = Morning(job.exit_code, told, [one["labels"]["alertname"] for one in self.alerts], sent, self._panels())
        print(f"\n{len(self.nights)}. {night}: {seen}\n{self.message}".rstrip(), flush=True)
        assert seen == expected, f"{night}:\n{job.output}"
        if job.exit_code != 3:
            assert "could not" not in job.stderr
            self._follow_the_links()

    def runs(self, command):
        done = self._site.as_the_owner(command, self._folder, RUN=self.run_id)
        self.outputs.append(done.output)
        return done

    def _panels(self):
        fleet = self.fleet
        coloured = (f"{fleet[title].text} ({fleet[title].colour})" for title in ("All green", "Failed", "Regressions"))
        (row,) = fleet["The last run"]
        return panels_text(*coloured, fleet["Passed"].value, row["known"].value, len(fleet["Findings of the last run"]))

    def _follow_the_links(self):
        """The dashboard, the message and the alert must all lead to this night's report."""
        self.run_id = re.search(r"Sent run (\S+)", self.job.output)[1]
        (self.report,) = (row["run_id"].link for row in self.fleet["Reports"] if row["run_id"].text == self.run_id)
        assert urlopen(self.report).read() == (self._site.cluster.runs_dir / self.run_id / "report.html").read_bytes()
        assert not self.message or self.message.endswith(f"\nReport: {self.report}")
        for notes in (alert["annotations"] for alert in self.alerts):
            assert (notes["run_id"], notes["report_url"]) == (self.run_id, self.report)
            page, _, anchor = notes["runbook_url"].partition("#")
            assert f'id="{anchor}"' in urlopen(page).read().decode()


def test_a_week(tmp_path):
    with deployed(tmp_path) as site:
        owner = Owner(site, tmp_path)
        owner.night("green")
        owner.night("green again")
        _a_bug_comes_and_is_declared_known(site, owner, tmp_path)
        _a_slowdown_comes_and_is_accepted(site, owner)
        _the_head_is_late_and_then_gone(site, owner)
        assert owner.nights == list(WEEK)

        # An alert that fired only while a run was going would have woken the owner too.
        ever = site.watched.query('count by (alertname) (count_over_time(ALERTS{alertstate="firing"}[1d]))')
        assert {one["metric"]["alertname"] for one in ever} == {name for one in WEEK.values() for name in one.alerts}
        files = [path for folder in (site.cluster.home, *map(tmp_path.joinpath, WEEK)) for path in folder.rglob("*")]
        assert not [path for path in files if path.is_file() and SECRET.encode() in path.read_bytes()]
        assert SECRET not in "".join(owner.outputs)


def _a_bug_comes_and_is_declared_known(site, owner, folder):
    site.set_library("broken")
    owner.night("a new bug")
    assert re.search(r"New since the last run:\n• 1 failure of kernel:gemm on gfx942, .* 33x32x32", owner.message)
    assert site.watched.message_titled("FarmCasesFailing is firing")["title_link"] == owner.report
    (finding,) = owner.fleet["Findings of the last run"]
    assert "33x32x32" in finding["smallest"].text

    owner.night("the same bug")
    show, _ = runbook_commands("FarmCasesFailing")
    assert "33x32x32" in owner.runs(show).stdout
    owner.known_bugs = [
        "--known-bugs=builtin",
        f"--known-bugs={folder}/farm-runs/{owner.run_id}/findings/known-bugs.yaml",
    ]
    owner.night("declared known")
    # The second failure is the hunt's, which replayed the finding on its second night.
    assert "No longer there:\n• 2 failures of kernel:gemm" in owner.message


def _a_slowdown_comes_and_is_accepted(site, owner):
    site.set_library("broken", "slow")
    owner.night("a fourfold slowdown")
    worst = re.search(r"9 cases of kernel:gemm on gfx942 got slower; the worst takes ([\d.]+)x", owner.message)[1]
    assert float(worst) == pytest.approx(4, rel=0.03)

    owner.night("still slow")
    assert [row["change"].text for row in site.watched.panels("performance")["Regressions"]] == ["slower"] * 9
    (ratio,) = site.watched.query("farm_time_over_baseline_ratio")
    assert float(ratio["value"][1]) == pytest.approx(4, rel=0.03)
    show, history, accept = map(owner.runs, runbook_commands("FarmRegression"))
    print(history.output)
    assert re.search(
        r"Most cases of kernel:gemm .* take [\d.]+x as long .* cannot tell", " ".join(history.stdout.split())
    )
    assert (show.exit_code, history.exit_code, accept.exit_code) == (1, 0, 0), history.output + accept.output
    # The baseline needs none of the runs that it came from.
    assert site.run_job("farm-prune", "prune", "--older-than=1ms", "--keep=1").exit_code == 0
    assert [run.name for run in site.cluster.runs_dir.glob("2*")] == [owner.run_id]

    accepted_run_id = owner.run_id
    owner.night("accepted")
    acceptances = read_summary(site.cluster.runs_dir / owner.run_id)["acceptances"]
    assert [(one["run_id"], one["reason"]) for one in acceptances if one["by"] == "command"] == [
        (accepted_run_id, REASON)
    ]
    markdown = urlopen(owner.report.replace("report.html", "summary.md")).read().decode()
    assert (REASON in owner.message, REASON in markdown) == (True, True)


def _the_head_is_late_and_then_gone(site, owner):
    port = free_port()
    job = owner.start("the head unreachable", head=f"http://127.0.0.1:{port}")
    assert any("connection refused; trying again for 10m" in line for line in job.process.stderr)
    time.sleep(OUTAGE_S)
    with closing(Proxy(site.cluster.url, port)):
        owner.wakes(job)

    site.cluster.head.kill_all()
    owner.night("the head gone", "--reconnect=2s")
    assert f"cannot reach the Ray head at {site.cluster.url}" in owner.message
    assert site.watched.message_titled("FarmRunLost is firing")["title_link"] == f"{site.reports}/"
