"""From a push to a person: what Alertmanager sends, where its links lead, and what the panels show."""

from datetime import UTC, datetime, timedelta
from urllib.request import urlopen

import pytest

from farm.record.attempt import Verdict as V
from farm.record.events import DeviceBlamed, Finished
from farm.record.validation import ValidationReport
from farm.report.files import write_reports
from farm.report.metrics.pushgateway import Pushgateway
from farm.results.summary.replay import summarise
from tests.deploy.dashboards import BOARDS
from tests.deploy.monitoring import monitoring
from tests.deploy.servers import free_address, report_server
from tests.support.commands import invoke
from tests.support.findings import hunted, mixed_run, run_of
from tests.support.records import attempted, plan_of, planned, ready

pytestmark = pytest.mark.slow


@pytest.fixture
def watched(tmp_path, monkeypatch):
    """The servers. `watched.push` makes a run of this moment, as the head would."""
    (runs := tmp_path / "runs").mkdir()
    with monitoring(tmp_path) as watched, report_server(tmp_path, runs) as url:
        monkeypatch.setenv("FARM_REPORT_URL", url.replace("//", "//me:hunter2@") + "/")

        def push(run_id, run, hours_ago=0):
            at = datetime.now(UTC) - timedelta(hours=hours_ago)
            summary = summarise(*run).model_copy(update={"run_id": run_id, "started_at": at, "finished_at": at})
            assert write_reports(summary, runs / run_id) == []
            assert Pushgateway(watched.gateway).try_push(summary) is None

        watched.push, watched.reports = push, url
        yield watched


def green_run(ms=(1,)):
    close = ValidationReport(passed=True, error_over_bound=0.95, allowance_used=0.9)
    return run_of(ms, *(attempted(planned(m), validation=close) for m in ms))


def red_run():
    """Its hunt met a bug of the suite's at m=90, and one of its own at m=500."""
    plan, (*events, end) = mixed_run()
    return plan, [*events, *hunted(90, 500)[1:], end]


def colours_in(shown):
    if isinstance(shown, tuple):
        return {shown.colour}
    return {colour for one in (shown.values() if isinstance(shown, dict) else shown) for colour in colours_in(one)}


def test_without_data_no_panel_has_a_colour_and_a_green_night_is_green_and_quiet(watched):
    for board in BOARDS:
        assert colours_in(watched.panels(board)) <= {"text"}
    watched.push("night-1", green_run())
    fleet = watched.panels()
    assert (fleet["All green"][:3], fleet["Failed"][:3]) == (("Yes", 1, "green"), ("0", 0, "green"))
    assert fleet["Regressions"][:3] == ("not compared", None, "text")
    (bar,) = fleet["The closest passes, by their share of the allowed error"]
    assert (bar.text, bar.colour, bar.name.startswith("gfx942 torch case-1 ")) == ("90%", "orange", True)
    devices = watched.panels("devices")
    assert [devices[title].colour for title in ("Bad", "Did not qualify")] == ["green", "text"]
    assert (watched.alerts(), watched.messages) == ([], [])


def test_a_red_night_reaches_the_hook_with_links_that_open_and_its_end_is_told(watched):
    watched.push("night-1", green_run(), hours_ago=24)
    watched.settle()
    watched.push("night-2", red_run())
    assert watched.alert_names() == ["FarmCasesFailing", "FarmHuntFailing"]
    report = f"{watched.reports}/night-2/report.html"
    for name in ("FarmCasesFailing", "FarmHuntFailing"):
        message = watched.message_titled(f"{name} is firing")
        assert message["title_link"] == report
        assert f"(run night-2) <{report}|Report>" in message["text"]
        page, _, anchor = message["text"].rpartition("Runbook: ")[2].strip().partition("#")
        assert f'<h2 id="{anchor}">{name}<' in urlopen(page).read().decode()
    assert "<title>FAILED: farm night-2" in urlopen(report).read().decode()

    fleet = watched.panels()
    assert (fleet["All green"][:3], fleet["Failed"][:3]) == (("No", 0, "red"), ("4", 4, "red"))
    assert {row["result"].text: row["run_id"].link for row in fleet["Reports"]} == {
        "passed": report.replace("night-2", "night-1"),
        "failed": report,
    }
    first, second, third = sorted(fleet["Findings of the last run"], key=lambda row: row["finding"].text)
    assert (first["cause"].text, first["failures"].value) == ("the last element of k was dropped", 3)
    assert second["trigger"].text.startswith("needs m from 200")
    assert " 500x" in third["smallest"].text
    (hunt,) = fleet["The last hunt"]
    assert (hunt["passed"].value, hunt["failed"][1:3]) == (41_200, (2, "red"))
    assert "hunter2" not in urlopen(f"{watched.gateway}/metrics").read().decode()

    # The same bug on the next night is the same alert, with the newer report.
    since = [alert["activeAt"] for alert in watched.alerts()]
    watched.push("night-3", red_run())
    assert [(one["activeAt"], one["annotations"]["run_id"]) for one in watched.alerts()] == [
        (at, "night-3") for at in since
    ]
    watched.push("night-4", green_run([1, 70, 80, 210, 300]))
    assert watched.alerts() == []
    for name in ("FarmCasesFailing", "FarmHuntFailing"):
        watched.message_titled(f"{name} is resolved")
    assert len(watched.messages) == 4


def test_a_hunt_that_meets_only_the_suites_bug_raises_no_second_alert(watched):
    watched.push("night-1", mixed_run())
    assert watched.alert_names() == ["FarmCasesFailing"]


def test_a_head_that_is_gone_raises_an_alert_and_takes_the_green_away_until_a_run_ends(watched, write):
    watched.push("night-1", green_run(), hours_ago=24)
    flags = ["--suite", write("nightly.yaml", "cases: [{size: [1, 1, 1]}]"), "--pushgateway", watched.gateway]
    flags += ["--address", f"http://{free_address()}", "--reconnect", "10ms"]
    assert invoke("submit", *flags, "--filter", "m=1").exit_code == 3
    assert watched.alerts() == [], "a trial is not the nightly"

    assert invoke("submit", *flags).exit_code == 3
    assert watched.alert_names() == ["FarmRunLost"]
    assert watched.message_titled("FarmRunLost is firing")["title_link"] == f"{watched.reports}/"
    fleet = watched.panels()
    assert (fleet["All green"].colour, fleet["Failed"][:3]) == ("red", ("no result", None, "text"))
    assert [row["green"].colour for row in fleet["The last run"]] == ["red"]

    watched.push("night-1", green_run(), hours_ago=24)  # as `farm publish` would
    assert watched.alert_names() == ["FarmRunLost"]
    watched.push("night-3", green_run())
    assert (watched.alerts(), watched.panels()["All green"].colour) == ([], "green")


def test_a_stale_night_is_not_green_and_an_odd_name_is_no_mention(watched):
    odd = '<!channel> @here *loud* "a\\b"'
    case = planned(1, suites=(odd,))
    plan = plan_of(gfx942=[case]).model_copy(update={"suites": (odd,)})
    watched.push("old", (plan, [ready(), attempted(case), Finished()]), hours_ago=29)
    assert watched.panels()["All green"].colour == "red"
    message = watched.message_titled("FarmNightlyStale is firing")
    assert ("!channel" in message["text"], "(run old)" in message["text"]) == (True, True)
    assert [word for word in ("<!channel>", "@here", "*loud*") if word in str(message)] == []


def test_a_bad_device_leads_to_the_run_that_blamed_it_and_no_server_means_no_link(watched, monkeypatch):
    monkeypatch.delenv("FARM_REPORT_URL")
    blamed = DeviceBlamed(arch="gfx942", host="host", device="host/gfx942-0", case_id="any", reason="only there")
    events = [ready(0), ready(1), attempted(planned(1), V.MISMATCH), attempted(planned(1), slot=1), blamed]
    watched.push("blaming", (plan_of(gfx942=[planned(1)]), events), hours_ago=1)
    watched.push("later", run_of([1], attempted(planned(1)), qualify=True))
    (notes,) = [one["annotations"] for one in watched.alerts() if one["labels"]["alertname"] == "FarmDeviceBad"]
    assert (notes["run_id"], notes["report_url"]) == ("blaming", "")
    assert notes["runbook_url"] == "docs/runbook.md#farmdevicebad"
