"""What a failed write or a killed writer leaves behind. A limit on the size of files stands in for a full disk."""

import fcntl
import resource
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from farm.base.errors import InputError
from farm.record.attempt import Verdict
from farm.remote.accepted import accepting
from farm.remote.copy import JournalCopy
from farm.report.files import write_reports
from farm.store.journal import JournalError, JournalWriter, read_journal
from farm.store.runs import StoredRun, require_unused, strangers_in
from tests.remote.fake_head import write_run
from tests.support.commands import invoke, read_summary, run_farm
from tests.support.records import plan_of, planned, summary_of

PLAN = plan_of(cpu=[planned(1)])
LINE = f"{PLAN.model_dump_json()}\n".encode()


@contextmanager
def files_of_at_most(size_bytes):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_bytes, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def killed_after(size_bytes, *arguments):
    """Runs farm until the operating system kills it, in the write that takes a file past this size."""
    program = (
        "import resource as r, signal; from farm.cli.main import main; signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        f"r.setrlimit(r.RLIMIT_CORE, (0, 0)); r.setrlimit(r.RLIMIT_FSIZE, ({size_bytes}, -1)); main()"
    )
    done = subprocess.run([sys.executable, "-B", "-c", program, *map(str, arguments)], capture_output=True)
    assert done.returncode == -signal.SIGXFSZ, done.stderr


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def test_reports_that_do_not_fit_leave_nothing_behind(tmp_path):
    summary = summary_of(Verdict.PASSED)
    with files_of_at_most(10):
        problems = write_reports(summary, tmp_path)
    assert (len(problems), names_in(tmp_path)) == (7, [])


def test_the_next_writer_removes_a_killed_ones_file_but_not_a_live_ones_or_a_users(tmp_path):
    write_run(tmp_path, flags={"address": "local"})
    killed_after(10, "resume", tmp_path)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    (users := tmp_path / ".thesis.partial").write_text("mine")
    with (live := tmp_path / ".junit.xml.1.partial").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        assert invoke("resume", tmp_path, "--upload", tmp_path / "up").exit_code == 0
    assert set(tmp_path.rglob(".*.partial")) == {live, users}
    assert strangers_in(tmp_path, "another-name") == [users, tmp_path / "up"]  # so `farm prune` spares the folder


def test_a_heads_note_of_a_run_is_whole_or_absent(tmp_path):
    run = StoredRun(run_id="a", started_at=PLAN.started_at)
    with files_of_at_most(10), pytest.raises(InputError, match="cannot write"), accepting(run, tmp_path):
        pass
    assert names_in(tmp_path / ".accepted") == []
    with files_of_at_most(1000), pytest.raises(ValueError, match="long"), accepting(run, tmp_path):
        raise ValueError("long " * 1000)
    assert names_in(tmp_path / ".accepted") == ["a"]


@pytest.mark.parametrize("command", [("convert", "smoke", "-o", "out.yaml"), ("repro", "run", "case-1")])
def test_half_an_output_file_does_not_block_the_next_try(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    write_run(Path("run"))
    import farm.repro.script  # noqa: F401 - so that Python writes its caches before the limit

    with files_of_at_most(10):
        done = invoke(*command)
    assert (done.exit_code, "cannot write" in done.stderr, names_in(".")) == (2, True, ["run"])
    assert invoke(*command).exit_code == 0


@pytest.mark.parametrize("size_bytes", [0, 5, 200, len(LINE) - 1])
def test_a_plan_that_did_not_fit_can_be_written_again(tmp_path, size_bytes):
    with files_of_at_most(size_bytes), pytest.raises(JournalError, match="File too large"):
        JournalWriter.create(tmp_path, PLAN)
    done = invoke("resume", tmp_path)
    assert (done.exit_code, "submit the run again" in done.stderr) == (2, True)
    require_unused(tmp_path)
    JournalWriter.create(tmp_path, PLAN).close()
    assert (tmp_path / "journal.jsonl").read_bytes() == LINE


@pytest.mark.slow
def test_a_submit_that_was_killed_in_its_plan_can_be_repeated(write):
    submit = ("submit", "--suite", write("s.yaml", "cases: [{size: [8, 8, 8]}]"), "--no-timing", "--out", "run")
    killed_after(300, *submit)
    assert Path("run/journal.jsonl").stat().st_size == 300
    done = run_farm(*submit)
    assert (done.exit_code, read_summary("run")["counts"]["passed"]) == (0, 1), done.output


def test_the_copy_of_a_heads_run_replaces_another_runs_torn_plan(tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(LINE[:200].replace(b"abcd", b"ffff"))
    with closing(JournalCopy(tmp_path)) as copy:
        copy.take(LINE)
    assert read_journal(tmp_path)[0] == PLAN


def test_a_plan_that_is_still_being_written_is_left_alone(tmp_path):
    (path := tmp_path / "journal.jsonl").write_bytes(LINE[:200])
    with path.open("rb") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        for start in (require_unused, lambda folder: JournalWriter.create(folder, PLAN)):
            with pytest.raises(InputError, match="still writing"):
                start(tmp_path)
    assert path.read_bytes() == LINE[:200]


@pytest.mark.parametrize("text", [b"my diary", b'{"event":"plan","city":"Oslo"}', LINE[:200] + b"\n{}\n", None])
def test_a_file_that_is_not_a_torn_plan_is_kept_and_resume_is_not_advised(tmp_path, text):
    path = tmp_path / "journal.jsonl"
    if text is None:
        (tmp_path / "elsewhere").write_bytes(text := LINE[:200])
        path.symlink_to("elsewhere")
    else:
        path.write_bytes(text)
    done = invoke("submit", "--suite", "smoke", "--out", tmp_path)
    assert (done.exit_code, "choose another --out" in done.stderr, "resume" in done.stderr) == (2, True, False)
    with pytest.raises(InputError):
        JournalWriter.create(tmp_path, PLAN)
    assert path.read_bytes() == text
