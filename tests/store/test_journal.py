import json
import math
from contextlib import closing
from datetime import timedelta

import pytest

from farm.base.errors import InputError
from farm.record.attempt import Verdict
from farm.record.events import Finished
from farm.record.validation import ValidationReport
from farm.results.summary.replay import summarise
from farm.store.journal import JournalWriter, read_journal
from farm.store.runs import find_run
from tests.support.commands import FIXTURES, invoke
from tests.support.records import attempted, plan_of, planned, ready

CASES = [planned(1), planned(2)]
PLAN = plan_of(gfx942=CASES)


def record(folder, events=(), plan=PLAN):
    with closing(JournalWriter.create(folder, plan)) as journal:
        for event in events:
            journal.append(event)
    return folder / "journal.jsonl"


def test_a_writer_gives_back_its_events_unparsed_only_while_the_file_is_as_it_wrote_it(tmp_path):
    events = [ready(), *(attempted(one, Verdict.PASSED) for one in CASES), Finished()]
    with closing(JournalWriter.create(tmp_path / "whole", PLAN)) as journal:
        journal.append(*events)
        assert [id(one) for one in journal.events()] == [id(one) for one in events]
        assert list(journal.events()) == events
    with closing(JournalWriter.reopen(tmp_path / "whole")) as journal:
        journal.append(events[-1])
        assert list(journal.events()) == [*events, events[-1]]
    with closing(JournalWriter.create(tmp_path / "damaged", PLAN)) as journal:
        journal.append(*events)
        path = journal.folder / "journal.jsonl"
        path.write_bytes(path.read_bytes().replace(b'"attempted"', b'"attemptxd"', 1))
        assert [one.event for one in journal.events()] == ["device_ready", "line_lost", "attempted", "finished"]


def test_what_is_written_is_read_back_infinity_included(tmp_path):
    report = ValidationReport(passed=False, error_over_bound=math.inf)
    events = [ready(), attempted(CASES[0], Verdict.MISMATCH, validation=report)]
    record(tmp_path, events)
    plan, read = read_journal(tmp_path)
    assert (plan, list(read)) == (PLAN, events)


def test_a_journal_cut_at_any_byte_is_never_green(tmp_path):
    path = record(tmp_path, [ready(), *map(attempted, CASES), Finished()])
    whole = path.read_bytes()
    assert summarise(*read_journal(tmp_path)).exit_code == 0
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        if length <= whole.index(b"\n"):
            with pytest.raises(InputError, match="no complete plan"):
                read_journal(tmp_path)
        else:
            summary = summarise(*read_journal(tmp_path))
            assert (summary.exit_code, sum(summary.counts.values())) == (3, 2)


def test_a_run_is_never_overwritten(tmp_path):
    before = record(tmp_path).read_bytes()
    with pytest.raises(InputError):
        record(tmp_path)
    done = invoke("submit", "--suite", "smoke", "--out", tmp_path)
    assert (done.exit_code, "already holds a run" in done.stderr) == (2, True)
    assert (tmp_path / "journal.jsonl").read_bytes() == before


def test_damage_and_newer_formats_are_named(tmp_path):
    path = record(tmp_path, [ready(), ready()])
    whole = path.read_text()
    path.write_text(whole.replace("device_ready", "\0\0", 1))
    assert "the journal's line 2 is damaged" in invoke("show", tmp_path).stdout
    path.write_text(whole.replace(f'"format":{PLAN.format}', '"format":99', 1))
    assert "is in format 99" in invoke("show", tmp_path).stderr


def test_runs_are_found_by_folder_id_or_latest(tmp_path):
    later = PLAN.model_copy(update={"run_id": "second", "started_at": PLAN.started_at + timedelta(milliseconds=1)})
    record(tmp_path / "a", plan=later)
    record(tmp_path / "z")
    found = [find_run(reference, tmp_path).name for reference in ("latest", PLAN.run_id, "z", str(tmp_path / "a"))]
    assert found == ["a", "z", "z", "a"]
    with pytest.raises(InputError, match="neither a run folder nor"):
        find_run("third", tmp_path)


@pytest.mark.parametrize("name", ["format-1/run", "format-1/run-with-baseline", "format-2/run", "format-2/hunt"])
def test_a_stored_run_opens_whole(name):
    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(holds, new, old)) if isinstance(old, list) else new == old

    stored = json.loads((FIXTURES / name / "summary.json").read_text())
    shown = invoke("show", FIXTURES / name, "--json")
    assert shown.exit_code == stored["exit_code"]
    assert holds(json.loads(shown.stdout), stored)
