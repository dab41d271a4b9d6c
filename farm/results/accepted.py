"""Holds the rules of `--baseline accepted`: which result of each case is the accepted one, and what replaces it.

The accepted baseline is not one run. Each (arch, kernel, case) has a result of its own, so that chosen cases can be
accepted, and so that a new case or a renamed suite never takes another case's slowdown in with it. Nothing here reads
a file or a clock: `farm/run/accepting.py` does that. docs/baselines.md gives the rules in words.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from datetime import datetime, timedelta

from pydantic import AwareDatetime

from farm.base.frozen import Frozen
from farm.base.version import ACCEPTED_FORMAT
from farm.record.acceptance import Acceptance, Ground
from farm.record.attempt import Verdict
from farm.record.fleet import Device
from farm.record.readings import Key, Reading, Readings
from farm.results.compare.changes import judge_speeds
from farm.results.compare.gates import tag_family
from farm.results.compare.speed import Judgement
from farm.results.compare.types import Change

LASTING_RUNS = 3
_MAX_LASTING_RUNS = 15
# One run on a CPU cannot prove a gain of this size, so it is `unclear`. Several runs in a row can.
_UNPROVEN_GAIN_RATIO = 0.85
# A gate may run many times between two nights, with a speed-up that is never merged.
_BETWEEN_GATES = timedelta(hours=20)


class _Source(Frozen):
    """A source is an acceptance, with the software that its run's results were measured under."""

    acceptance: Acceptance
    devices: tuple[Device, ...]


class _Streak(Frozen):
    """A streak is the latest runs in a row in which a case was faster. It keeps the slowest of them."""

    runs: int
    last_at: AwareDatetime  # when the last of them started
    ratio: float
    reading: Reading
    source: int


class _Entry(Frozen):
    reading: Reading
    source: int  # an index into the record's sources
    streak: _Streak | None = None
    setbacks: int = 0  # how many streaks have ended with the case back at its accepted time


class AcceptedRecord(Frozen):
    """This is the stored form of an accepted baseline."""

    format: int = ACCEPTED_FORMAT
    sources: dict[int, _Source]
    entries: tuple[_Entry, ...]


class AcceptedBaseline:
    def __init__(self, record: AcceptedRecord | None, *, simulated: bool) -> None:
        self._simulated = simulated
        self._sources = dict(record.sources) if record else {}
        self._entries = {entry.reading.key: entry for entry in record.entries} if record else {}

    @property
    def record(self) -> AcceptedRecord:
        entries = tuple(self._entries.values())
        used = {one.source for entry in entries for one in (entry, entry.streak) if one}
        return AcceptedRecord(sources={number: self._sources[number] for number in sorted(used)}, entries=entries)

    def readings_for(self, keys: Collection[Key], suites: Collection[str] = ()) -> Readings | None:
        """Return the baseline of a run of these cases and suites, or None if none of the cases has a result yet.

        The baseline bears the id of the run that most of its results come from.
        """
        counts = Counter(entry.source for key, entry in self._entries.items() if key in keys)
        if not counts:
            return None
        places = {(entry.source, key[0]) for key, entry in self._entries.items() if key in keys}
        sources = {number: self._sources[number] for number in sorted(counts, reverse=True)}
        return Readings(
            run_id=sources[max(sources, key=counts.__getitem__)].acceptance.run_id,
            simulated=self._simulated,
            devices=tuple(one for at, source in sources.items() for one in source.devices if (at, one.arch) in places),
            results=tuple(entry.reading for entry in self._entries.values()),
            acceptances=tuple(one.acceptance.model_copy(update={"cases": counts[at]}) for at, one in sources.items()),
        ).only_of(suites, keys)

    def accept(self, run: Readings, chosen: Iterable[Reading], acceptance: Acceptance) -> int:
        """Make the chosen results of `run` the accepted ones, and return how many there were.

        A case that failed or did not run keeps what it had, so that it is held to its old time once it passes again.
        """
        source, count = self._add_source(acceptance, run), 0
        for reading in chosen:
            if can_be_accepted(reading) or (reading.verdict.has_run and reading.key not in self._entries):
                self._entries[reading.key] = _Entry(reading=reading, source=source)
                count += can_be_accepted(reading)
        return count

    def retire_all_but(self, run: Readings, suites: Collection[str]) -> None:
        """Stop expecting the cases that have left these suites. Their results stay, for other suites or a return."""
        keys = {one.key for one in run.results}
        places = {key[:2] for key in keys}
        for key, entry in self._entries.items():
            if key not in keys and key[:2] in places:
                rest = tuple(suite for suite in entry.reading.suites if suite not in suites)
                reading = entry.reading.model_copy(update={"suites": rest})
                self._entries[key] = entry.model_copy(update={"reading": reading})

    def learn_from(self, run: Readings, *, tag: str | None, started_at: datetime, threshold_percent: float) -> None:
        """Take from a run what needs nobody's consent: first results, and speed-ups that have lasted."""

        def source_by(ground: Ground) -> int:
            return self._add_source(Acceptance(run_id=run.run_id, tag=tag, at=started_at, by=ground), run)

        base = self.readings_for({one.key for one in run.results})
        speeds = judge_speeds(base, run, threshold_percent) if base else {}
        first, faster = source_by("first result"), source_by("speed-up")
        for reading in (one for one in run.results if one.verdict != Verdict.NOT_RUN):
            entry = self._entries.get(reading.key)
            if entry is None or _fills_a_gap(reading, entry.reading):
                self._entries[reading.key] = _Entry(reading=reading, source=first)
            elif (speed := speeds.get(reading.key)) and reading.verdict == Verdict.PASSED:
                self._entries[reading.key] = self._after_timing(entry, reading, speed, faster)

    def _after_timing(self, entry: _Entry, reading: Reading, speed: Judgement, source: int) -> _Entry:
        tonight, accepted = (self._sources[number].acceptance for number in (source, entry.source))
        streak = entry.streak
        if tonight.at <= (streak.last_at if streak else accepted.at):  # a resumed run, or one that was overtaken
            return entry
        if speed.change in (Change.SAME, Change.SLOWER) and streak:
            # Only the kind of run that saw the gain can show that the case flips between two speeds.
            has_flipped = tag_family(self._sources[streak.source].acceptance.tag) == tag_family(tonight.tag)
            return entry.model_copy(update={"streak": None, "setbacks": entry.setbacks + has_flipped})
        is_gain = speed.change == Change.FASTER or (speed.ratio < _UNPROVEN_GAIN_RATIO and not _is_starved(reading))
        may_be_a_gate = tag_family(tonight.tag) not in (None, tag_family(accepted.tag))
        if not is_gain or (may_be_a_gate and streak and tonight.at - streak.last_at < _BETWEEN_GATES):
            return entry
        runs = streak.runs + 1 if streak else 1
        if streak and streak.ratio >= speed.ratio:
            streak = streak.model_copy(update={"runs": runs, "last_at": tonight.at})
        else:
            streak = _Streak(runs=runs, last_at=tonight.at, ratio=speed.ratio, reading=reading, source=source)
        if runs < min(LASTING_RUNS * (1 + entry.setbacks), _MAX_LASTING_RUNS):
            return entry.model_copy(update={"streak": streak})
        return _Entry(reading=streak.reading, source=streak.source)

    def _add_source(self, acceptance: Acceptance, run: Readings) -> int:
        number = max(self._sources, default=0) + 1
        self._sources[number] = _Source(acceptance=acceptance, devices=run.devices)
        return number


def can_be_accepted(reading: Reading) -> bool:
    return reading.verdict in (Verdict.PASSED, Verdict.UNSUPPORTED)


def _fills_a_gap(new: Reading, accepted: Reading) -> bool:
    """Return whether `new` gives the case what its accepted result lacks: a pass, its own path, or a usable time."""
    if new.verdict != Verdict.PASSED:
        return new.verdict.has_run and not accepted.verdict.has_run
    if accepted.verdict != Verdict.PASSED:
        return True
    if bool(new.fell_back) != bool(accepted.fell_back):
        return not new.fell_back
    if not (new.measures and accepted.measures):
        return bool(new.measures)
    is_no_slower = new.measures[0].time_s <= accepted.measures[0].time_s
    return _is_starved(accepted) and not _is_starved(new) and is_no_slower


def _is_starved(reading: Reading) -> bool:
    return all(measure.starved for measure in reading.measures)
