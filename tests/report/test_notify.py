"""Which nights `--notify` tells of, and what arrives at a real webhook through the real Apprise."""

import logging
import re
import shutil
import time
from datetime import timedelta
from pathlib import Path

import pytest

from farm.launch.notifier import Notifier
from farm.record.attempt import Verdict
from farm.record.events import Stopped
from farm.report.notify import sending
from farm.report.notify.message import as_text
from farm.results.summary.replay import summarise
from tests.support.commands import FIXTURES, invoke
from tests.support.findings import CAUSE, HUNT, explained, hunted, run_of, wrong
from tests.support.mailbox import mailbox
from tests.support.nightly import Nightly
from tests.support.records import attempted, planned, ready, summary_of
from tests.support.webhook import SECRET, Webhook

GREEN, RED = summary_of(Verdict.PASSED, Verdict.PASSED), summary_of(Verdict.PASSED, Verdict.MISMATCH)
INCOMPLETE = summary_of(Verdict.PASSED, Verdict.NOT_RUN)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def told(webhook):
    """Ends a night, and returns its message as one text, or None if there was none."""

    def tell(summary, **options):
        assert Notifier([webhook.url], {}).after_run(summary, Path("run"), **options) == []
        (message,) = webhook.take() or [None]
        return message and f"{message['title']}\n{message['message']}"

    return tell


def status(message):
    return message and message.partition(":")[0]


def test_only_a_change_is_told(told):
    nights = [GREEN, GREEN, RED, RED, GREEN, GREEN, INCOMPLETE, INCOMPLETE, RED, INCOMPLETE, GREEN]
    expected = [None, None, "FAILED", None, "RECOVERED", None, "INCOMPLETE", None, "FAILED", "INCOMPLETE", "RECOVERED"]
    assert [status(told(night)) for night in nights] == expected


def test_a_message_has_the_verdict_the_news_the_software_and_the_report(told, monkeypatch):
    monkeypatch.setenv("FARM_REPORT_URL", "https://me:pass@reports.example/my_farm/")
    told(GREEN.model_copy(update={"run_id": "monday", "devices": (ready(versions={"torch": "2.12"}).device,)}))
    events = [attempted(planned(1)), wrong(70), wrong(80), explained(1, range(65, 100))]
    first, _, *rest = told(summarise(*run_of([1, 70, 80], *events))).splitlines()
    assert first == "FAILED: farm nightly"
    assert rest == [
        "New since the last run:",
        f"\N{BULLET} 2 failures of torch on gfx942, smallest f32 NN 65x10x50: {CAUSE}; trigger: needs m from 65 to 99; "
        "any layout",
        "Changed in the software since run monday: torch 2.12 -> 2.13.0; SOME_SWITCH unset -> 1",
        "Report: https://reports.example/my_farm/20260102-030405-abcd/report.html",
    ]


def test_a_second_bug_is_news_and_so_is_its_fix_but_not_a_night_that_never_reached_it(told):
    both, other = (summary_of(Verdict.CRASHED, verdict) for verdict in (Verdict.MISMATCH, Verdict.PASSED))
    told(RED)
    assert re.search("New since the last run:\n.*case-1.*\nStill there:\n.*case-2", told(both))
    assert "No longer there" not in told(summary_of(Verdict.CRASHED, Verdict.NOT_RUN))
    assert "New since" not in told(both)
    assert re.search("No longer there:\n.*case-2", told(other))


def test_one_more_failing_case_is_news(told):
    told(RED)
    assert "2 failures" in told(summary_of(Verdict.MISMATCH, Verdict.MISMATCH))


def test_a_hunt_that_meets_its_bug_in_other_cases_has_no_news(told):
    def night(ms, rows):
        return summarise(*run_of([], *hunted(*ms), explained(1, rows), **HUNT))

    assert status(told(night([90], range(70, 100)))) == "FAILED"
    assert told(night([70, 83], range(65, 100))) is None  # it replayed the smallest case, and shrank it further
    assert "New since" in told(night([300], range(290, 310)))


def test_a_slowdown_is_told_once_and_again_if_it_spreads_deepens_or_is_accepted(told):
    nightly = Nightly(Path("farm-runs"))
    nightly.started_at += timedelta(days=900)
    assert told(nightly.run()) is None
    assert "2 cases of torch on gfx942 got slower; the worst takes 4.00x as long: case-3" in told(
        nightly.run({3: 4, 4: 1.1})
    )
    assert [told(nightly.run(times)) for times in ({3: 4.3}, {3: 3.8, 4: 1.1})] == [None, None]
    assert "3 cases" in told(nightly.run({3: 4, 4: 1.1, 5: 2}))
    assert "takes 7.00x" in told(nightly.run({3: 7}))
    invoke("accept", "latest", "--reason", "the price of the fix")
    assert re.search("^RECOVERED.*accepted on .*: the price of the fix", told(nightly.run({3: 7})), re.DOTALL)


def test_an_interrupted_run_is_told_and_forgets_nothing(told):
    told(RED)
    plan, events = run_of([1, 2], attempted(planned(1)))
    stopped = summarise(plan, [*events[:-1], Stopped(reason="interrupted by SIGTERM", by_signal=True)])
    assert status(told(stopped)) == "INTERRUPTED"
    assert "Still there" in told(RED)


def test_each_nightly_has_its_own_last_night(told):
    def of(summary, **flags):
        return summary.model_copy(update={"request": summary.request.model_copy(update=flags)})

    told(of(RED, tag="nightly-0101", suites=("/tmp/1/all.yaml",)))
    for other in (
        {"archs": ("navi4",)},
        {"tag": "pr-7"},
        {"qualify": True},
        {"kernels": ("ck",)},
        {"filter": ("m=1",)},
    ):
        assert told(of(GREEN, **{"tag": "nightly-0101", "suites": ("all.yaml",)} | other)) is None
    assert status(told(of(GREEN, tag="nightly-0102", suites=("/tmp/2/all.yaml",)))) == "RECOVERED"


def on_day(summary, day):
    return summary.model_copy(update={"run_id": f"day-{day}", "started_at": summary.started_at + timedelta(day)})


def test_a_hole_in_a_schedule_is_told_but_a_usual_weekend_or_a_run_by_hand_is_not(told):
    days = [0, 3, 4, 5, 6, 7, 10, 14, 15, 20.5]
    assert [day for day in days if "A scheduled run is missing" in (told(on_day(GREEN, day)) or "")] == [14]


def test_fetching_an_old_run_is_no_news(told):
    told(on_day(GREEN, 2))
    assert told(on_day(RED, 1), is_new=False) is None
    assert told(on_day(GREEN, 3)) is None


HOSTILE = "@channel <!here> <@U1> <at>x</at> *b* _i_ `c` ~s~ [a](http://x) #room &lt; a|b $x$ \\n\n# head\x1b[2J"


@pytest.mark.parametrize("form", ["json://{}", "json://{}?format=markdown", "json://{}?format=html", "mmost://{}"])
def test_a_users_text_is_no_mention_and_no_markup(webhook, form):
    summary = summary_of(Verdict.ERROR, name=HOSTILE, reason=HOSTILE)
    request = summary.request.model_copy(update={"tag": HOSTILE, "suites": ("@all *x*",)})
    url = form.format(webhook.place)
    assert not Notifier([url], {}).after_run(summary.model_copy(update={"request": request}), Path("run"))
    (sent,) = webhook.take()
    text = (sent.get("text") or sent["title"] + sent["message"]).replace("<br/>", "\n").rpartition("Report:")[0]
    assert "channel" in text
    assert not re.search(r"[@*`~|<$\x1b]|\]\\?\(|\b_|&lt;|#room|\n# head", text)


def test_a_mail_has_the_verdict_as_its_subject_and_the_link_whole_and_no_markup_of_a_users(monkeypatch):
    monkeypatch.setenv("FARM_REPORT_URL", "https://reports.test/my_farm")
    summary = summary_of(Verdict.ERROR, name=HOSTILE, reason="<img src=x>")
    with mailbox() as (url, arrival):
        assert Notifier([url], {}).after_run(summary, Path("run")) == []
    mail = arrival.result()
    assert (status(mail["Subject"]), mail["To"]) == ("FAILED", "owner@farm.test")
    text = mail.get_body().get_content()
    assert f"https://reports.test/my_farm/{summary.run_id}/report.html" in text
    assert ("img" in text, "<img" in text) == (True, False)


def test_harmless_text_is_left_alone():
    text = "D[0,1] of q_proj needs m > 64, k <= 8, n < 3 & beta != 0; 2.12 -> 2.13+rocm7 (C#) at http://head:8265"
    assert as_text(text) == text


def test_a_message_stays_short_however_much_is_wrong(told):
    ms = range(100, 400, 10)
    events = [
        one for m in ms for one in (wrong(m, f"cause {m} " * 99), explained(m, range(m, m + 5), wrong(m, "x" * 999)))
    ]
    message = told(summarise(*run_of(ms, *events)))
    assert ("and 27 more" in message, len(message) < 1500) == (True, True)


def test_news_that_nobody_received_is_told_the_next_night_and_no_log_has_the_url(told, webhook, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.INFO, "urllib3")
    caplog.handler.setLevel(logging.DEBUG)
    webhook.status = 500
    (problem,) = Notifier([webhook.url], {}).after_run(RED, Path("run"))
    assert problem.startswith("could not notify URL 1 (JSON): it refused")
    assert SECRET not in problem + caplog.text
    webhook.status = 200
    assert "New:" in told(RED)


def test_a_url_that_hangs_holds_up_neither_the_others_nor_the_end(told, webhook, monkeypatch):
    monkeypatch.setattr(sending, "SEND_WAIT_S", 1.0)
    with Webhook() as stuck:
        stuck.hangs, started = True, time.monotonic()
        (problem,) = Notifier([stuck.url, webhook.url], {}).after_run(RED, Path("run"))
        assert (time.monotonic() - started < 30, "URL 1 (JSON): it did not answer" in problem) == (True, True)
    assert (len(webhook.take()), told(RED)) == (1, None)


def test_a_damaged_record_is_named_and_replaced(told, webhook):
    told(RED)
    (file,) = Path("farm-runs/.nights").iterdir()
    file.write_text("{")
    (problem,) = Notifier([webhook.url], {}).after_run(RED, Path("run"))
    assert ("is damaged" in problem, len(webhook.take()), told(RED)) == (True, 1, None)


def test_a_record_in_the_first_format_is_still_read(told):
    shutil.copytree(FIXTURES / "nights-1", "farm-runs/.nights")
    assert told(RED) is None
