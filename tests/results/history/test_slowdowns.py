"""How `farm history` reports the runs in which most cases were slow at once, and whom it blames."""

import numpy as np
import pytest
from rich.console import Console

from farm.record.attempt import Telemetry, Verdict
from farm.report.history import print_history
from farm.results.history.answer import Question, history_of
from farm.results.history.digest import digest_of
from farm.results.history.types import Digest, Gauges
from tests.support.nights import digests_of, noisy_times
from tests.support.records import summary_of

CASES = 24
CARDS = np.tile(np.arange(CASES) % 3, (20, 1))


def times(runs=20, slow=slice(-1, None), ratio=4.0):
    times_s = 1e-3 * np.exp(np.random.default_rng(0).normal(0, 0.007, (runs, CASES)))
    times_s[slow] *= ratio
    return times_s


def ask(digests, **question):
    return history_of(digests, Question(**question), {})


def printed(history, is_overview=True):
    console = Console(record=True, width=300)
    print_history(history, console, is_overview=is_overview)
    return console.export_text()


def culprit(digests, **question):
    (slowdown,) = ask(digests, **question).slowdowns
    return slowdown.culprit, slowdown.evidence


def with_devices(digests, fields):
    """Give device `number` of each night the fields that `fields(night, number)` returns."""
    for night, (subjects, measures) in enumerate(digests):
        devices = [one.model_copy(update=fields(night, number)) for number, one in enumerate(measures.devices)]
        yield Digest(subjects, measures.model_copy(update={"devices": tuple(devices)}))


@pytest.mark.parametrize(("fast", "slow"), [(1, 1), (2, 1), (1, 3), (3, 4), (3, 30), (20, 1), (20, 4), (20, 9)])
def test_a_fourfold_slowdown_is_the_headline_from_its_first_night_on(fast, slow):
    history = ask(digests_of(times(fast + slow, slice(fast, None))))
    (one,) = history.slowdowns
    assert (one.run.run_id, one.runs, one.ended_in, round(one.ratio, 1)) == (f"night-{fast}", slow, None, 4)
    headline = printed(history).splitlines()[-1]
    assert f"in run night-{fast}, and have not recovered: farm cannot tell a slow machine" in headline
    assert "none was found" not in headline


@pytest.mark.parametrize(
    ("usual", "tonight", "expected"),
    [
        (Gauges(yardstick_s=1), Gauges(yardstick_s=3.5), "machine"),
        (Gauges(yardstick_s=1), Gauges(yardstick_s=1.1), "software"),
        (Gauges(yardstick_s=1), Gauges(), "unknown"),
        (Gauges(clock_mhz=2100), Gauges(clock_mhz=600), "machine"),
        (Gauges(clock_mhz=2100), Gauges(clock_mhz=2000), "unknown"),  # its memory or its bus may be what is slow
    ],
)
def test_the_machines_own_readings_decide(usual, tonight, expected):
    assert culprit(digests_of(times(), gauges=lambda night: tonight if night == 19 else usual))[0] == expected


def test_a_steady_yardstick_does_not_clear_the_machine_of_a_small_slowdown():
    assert culprit(digests_of(times(ratio=1.3), gauges=lambda night: Gauges(yardstick_s=1)))[0] == "unknown"


def test_a_new_version_is_blamed_unless_a_reading_or_a_recovery_clears_it():
    def device(night):
        return {"versions": {"torch": "new" if night >= 15 else "old"}}

    lasting = times(slow=slice(15, None))
    assert culprit(digests_of(lasting, device)) == (
        "software",
        "it began when torch changed, though that may be chance",
    )
    throttled = digests_of(lasting, device, gauges=lambda night: Gauges(clock_mhz=500 if night >= 15 else 2000))
    assert culprit(throttled) == ("machine", "the devices' clock rate fell by 75%")
    assert culprit(digests_of(times(slow=15), device))[0] == "unknown"
    reverted = ask(digests_of(times(slow=15), lambda night: {"versions": {"torch": str(night == 15)}}))
    assert "it ended with run night-16\nthe software was slow" in printed(reverted)


def test_devices_that_kept_their_speed_show_what_the_others_lack():
    times_s = times(ratio=np.where(CARDS[0], 4, 1))
    digests = digests_of(times_s, cards=CARDS)
    assert culprit(digests) == (
        "machine",
        "1 other device of the same model kept the usual speed; the slow ones were host/1, host/2",
    )
    upgraded = with_devices(digests, lambda night, number: {"versions": {"rocm": str(night == 19 and number > 0)}})
    assert culprit(list(upgraded))[0] == "software"


def test_hosts_that_slow_alike_point_to_the_software_but_cards_of_one_host_do_not():
    digests = digests_of(times(), cards=CARDS)
    assert culprit(digests)[0] == "unknown"
    assert culprit(list(with_devices(digests, lambda night, number: {"host": f"node-{number}"})))[0] == "software"


@pytest.mark.parametrize(("other_ratio", "expected"), [(1, "software"), (4, "unknown")])
def test_another_kernel_on_the_same_devices_is_a_witness_even_if_it_is_not_asked_about(other_ratio, expected):
    digests = digests_of(np.hstack([times(), times(ratio=other_ratio)]))
    subjects = digests[0].subjects
    subjects = (*subjects[:CASES], *(one._replace(kernel="rocblas") for one in subjects[:CASES]))
    assert culprit([one._replace(subjects=subjects) for one in digests], kernel="torch")[0] == expected


def test_a_slowdown_on_top_of_another_is_its_own_and_a_drift_is_none():
    times_s = times(slow=slice(16, None), ratio=1.2)
    times_s[18:] *= 4
    assert [(one.run.run_id, round(one.ratio, 1)) for one in ask(digests_of(times_s)).slowdowns] == [
        ("night-16", 1.2),
        ("night-18", 4),
    ]
    assert not ask(digests_of(times(60, ratio=1) * 1.02 ** np.arange(60)[:, None])).slowdowns


def test_a_case_shows_the_machine_as_slow_only_if_it_was():
    history = ask(digests_of(times()), case="case-0")
    assert (history.results[0].points[-1].machine_was_slow, history.results[0].points[-1].slowed_by) == (
        False,
        "unknown",
    )
    assert "most cases were slow: farm cannot tell" in printed(history, is_overview=False)


def test_a_machines_bad_nights_are_never_put_down_to_the_software_and_stay_in_the_notes():
    histories = [ask(digests_of(noisy_times(np.random.default_rng(seed), 40, 50))) for seed in range(10)]
    assert {one.culprit for history in histories for one in history.slowdowns} == {"unknown"}
    screen = printed(ask(digests_of(times(slow=10))))
    assert "Note: farm cannot tell a slow machine from slow software in 1 spell" in screen
    assert "none was found" in screen.splitlines()[-1]


def test_a_digest_keeps_the_median_readings_of_each_device():
    summary = summary_of(*[Verdict.PASSED] * 3)
    readings = ({"yardstick_s": value, "telemetry": Telemetry(clock_mhz=100 * value)} for value in (9.0, 1.0, 2.0))
    timings = (summary.results[0].timing.model_copy(update=one) for one in readings)
    results = [one.model_copy(update={"timing": timing}) for one, timing in zip(summary.results, timings, strict=True)]
    assert digest_of(summary.model_copy(update={"results": results})).measures.gauges == (Gauges(2, 200),)
