"""The submitter's end of the wire: a job's messages, each once and in order, across dropped connections."""

import time
from collections.abc import Generator, Iterator
from contextlib import closing

from farm.model.errors import ExitCode, FarmError
from farm.model.text import duration_text, one_line
from farm.pool.jobs import TICK_S, Job, JobsClient, Unreachable
from farm.remote.wire import Began, Chunk, Ended, decode

# A job speaks every ten seconds, so this much silence is a connection that died without a word.
_SILENCE_S = 35.0
_NOT_ON_PATH = 127


class JobDied(FarmError):
    """The job is over, without its last message."""

    def __init__(self, url: str, job: Job | None, last_words: str) -> None:
        code = job.driver_exit_code if job else None
        if job is None:
            reason = f"the head at {url} no longer knows the job; was it restarted?"
        elif job.status == "STOPPED":
            reason, self.exit_code = f"the job at {url} was stopped", ExitCode.INTERRUPTED
        elif code == _NOT_ON_PATH:
            reason = f"the head at {url} has no `farm` on the PATH that Ray was started with"
            self.exit_code = ExitCode.BAD_INPUT
        elif code == ExitCode.BAD_INPUT:
            too_old = "No such command" in last_words
            cause = "its farm is too old; install one version on both" if too_old else last_words.removeprefix("farm: ")
            reason, self.exit_code = f"the head at {url} cannot take the job: {cause}", ExitCode.BAD_INPUT
        elif code is None:
            reason = f"the job at {url} died: {job.message}"
        else:
            reason = f"the job at {url} died " + (f"of signal {-code}" if code < 0 else f"with {code}: {last_words}")
        super().__init__(one_line(reason, limit=500))


class Lost(Unreachable):
    """The job may well go on."""


class Trouble(str):
    """A line about the connection."""


class JobStream:
    def __init__(self, client: JobsClient, job_id: str, reconnect_s: float) -> None:
        self._client, self._job_id, self._reconnect_s = client, job_id, reconnect_s
        self._lines_read = 0
        self._last_words = ""
        self._received_bytes = 0
        self._lost_at: float | None = None

    def items(self) -> Generator[Began | Ended | bytes | str | None, None, None]:
        """The stream's bytes, lines for people, and None now and then, up to `Ended`. Raises without one."""
        with closing(self._lines()) as lines:
            for line in lines:
                message = line if line is None or isinstance(line, Trouble) else decode(line)
                if isinstance(message, Chunk):
                    self._require_all_before(message.offset)
                    data = message.data
                    self._received_bytes += len(data)
                    yield data
                    continue
                if isinstance(message, Ended):
                    self._require_all_before(message.sent_bytes)
                    yield message
                    return
                if type(message) is str and message.strip():
                    self._last_words = message
                yield message

    def _require_all_before(self, offset: int) -> None:
        if offset != self._received_bytes:
            raise FarmError(f"part of the job's log at {self._client.url} is missing")

    def _lines(self) -> Generator[str | None, None, None]:
        has_ended = False
        while True:
            try:
                lines_before = self._lines_read
                job = self._client.job(self._job_id)
                # Only a pass that began after the job's end, and brought nothing new, has seen the whole log.
                has_ended = job is None or not job.is_going
                if job is not None:
                    yield from self._new_lines()
                if has_ended and self._lines_read == lines_before:
                    raise JobDied(self._client.url, job, self._last_words)
            except Unreachable as error:
                if self._lost_at is None:
                    self._lost_at = time.monotonic()
                    yield Trouble(f"{error}; trying again for {duration_text(self._reconnect_s)}")
                elif time.monotonic() - self._lost_at > self._reconnect_s:
                    raise Lost(str(error)) from None
            time.sleep(TICK_S)
            yield None

    def _new_lines(self) -> Iterator[str | None]:
        """Ray sends the log from its start each time."""
        to_skip, partial, heard_at = self._lines_read, "", time.monotonic()
        with closing(self._client.tail(self._job_id)) as pieces:
            for piece in pieces:
                if piece and self._lost_at is not None:
                    self._lost_at = None
                    yield Trouble("connected again")
                *lines, partial = (partial + piece).split("\n")
                for line in lines[to_skip:]:
                    self._lines_read += 1
                    yield line
                to_skip = max(0, to_skip - len(lines))
                if piece:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _SILENCE_S:
                    return
                else:
                    yield None
