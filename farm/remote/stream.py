"""This module reads the head's messages from a job's log, on the submitter's side.

It yields each message once and in order, even if the connection drops and comes back.
"""

import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing

from farm.base.errors import ExitCode, FarmError
from farm.base.text import duration_text, one_line
from farm.remote.client import JobsClient, RayJob
from farm.remote.patience import Unreachable
from farm.remote.wire import Began, Chunk, JobEnded, decode

# A job writes to its log every ten seconds, so a silence this long means that the connection has died.
_SILENCE_S = 35.0
_POLL_S = 0.3
_NOT_ON_PATH = 127
Items = Generator[Began | JobEnded | bytes | str | None, None, None]


class JobDied(FarmError):
    """The job ended without sending its last message, `JobEnded`."""

    def __init__(self, url: str, job: RayJob | None, last_line: str) -> None:
        code = job.driver_exit_code if job else None
        if job is None:
            reason = f"the head at {url} no longer knows the job; was it restarted?"
        elif job.status == "STOPPED":
            reason, self.exit_code = f"the job at {url} was stopped", ExitCode.INTERRUPTED
        elif code == _NOT_ON_PATH:
            reason = f"the head at {url} has no `farm` on the PATH that Ray was started with"
            self.exit_code = ExitCode.BAD_INPUT
        elif code == ExitCode.BAD_INPUT:
            too_old = "No such command" in last_line
            cause = "its farm is too old; install this version there" if too_old else last_line.removeprefix("farm: ")
            reason, self.exit_code = f"the head at {url} cannot take the job: {cause}", ExitCode.BAD_INPUT
        elif code is None:
            reason = f"the job at {url} died: {job.message}"
        else:
            reason = f"the job at {url} died " + (f"of signal {-code}" if code < 0 else f"with {code}: {last_line}")
        super().__init__(one_line(reason, limit=500))


class Trouble(str):
    """This is a line for the user that says that the connection was lost or has come back."""


class JobStream:
    def __init__(self, client: JobsClient, job_id: str, reconnect_s: float, *, live: bool) -> None:
        """Read the log as it grows if `live`, or else once at the job's end, which is quicker for a short job."""
        self._client, self._job_id, self._reconnect_s, self._live = client, job_id, reconnect_s, live
        self._lines_read = 0
        self._last_line = ""
        self._received_bytes = 0
        self._lost_at: float | None = None

    def items(self) -> Items:
        """Yield what the job sends, up to `JobEnded`, and raise if the job ends without that message.

        An item is a message, the bytes of a chunk, or a line for people. None is yielded now and then while nothing
        arrives, so that the caller can update its display and act on signals.
        """
        with closing(self._lines()) as lines:
            for line in lines:
                message = line if line is None or isinstance(line, Trouble) else decode(line)
                if isinstance(message, Chunk):
                    self._require_all_before(message.offset)
                    data = message.data
                    self._received_bytes += len(data)
                    yield data
                    continue
                if isinstance(message, JobEnded):
                    self._require_all_before(message.sent_bytes)
                    yield message
                    return
                if type(message) is str and message.strip():
                    self._last_line = message
                yield message

    def _require_all_before(self, offset: int) -> None:
        if offset != self._received_bytes:
            raise FarmError(f"part of the job's log at {self._client.url} is missing")

    def _lines(self) -> Generator[str | None, None, None]:
        while True:
            try:
                job = self._client.job(self._job_id)
                if job is None or not job.is_going:
                    yield from self._new_lines([self._client.log(self._job_id)] if job else [])
                    raise JobDied(self._client.url, job, self._last_line)
                if self._live and job.status == "RUNNING":
                    with closing(self._client.tail(self._job_id)) as pieces:
                        yield from self._new_lines(pieces)
                    # Ray's dashboard may outlive the node that has the log, and call the job running for ever.
                    if not self._has_ended():
                        raise Unreachable(f"the job's log at {self._client.url} broke off")
                else:
                    self._lost_at = None
            except Unreachable as error:
                if self._lost_at is None:
                    self._lost_at = time.monotonic()
                    yield Trouble(f"{error}; trying again for {duration_text(self._reconnect_s)}")
                elif time.monotonic() - self._lost_at > self._reconnect_s:
                    raise
            time.sleep(_POLL_S)
            yield None

    def _has_ended(self) -> bool:
        job = self._client.job(self._job_id)
        return job is None or not job.is_going

    def _new_lines(self, pieces: Iterable[str]) -> Iterator[str | None]:
        """Yield the lines that have not been read yet. Ray sends the log from its start on every connection."""
        to_skip, partial, heard_at = self._lines_read, "", time.monotonic()
        for piece in pieces:
            *lines, partial = (partial + piece).split("\n")
            for line in lines[to_skip:]:
                if self._lost_at is not None:
                    self._lost_at = None
                    yield Trouble("connected again")
                self._lines_read += 1
                yield line
            to_skip = max(0, to_skip - len(lines))
            if piece:
                heard_at = time.monotonic()
            elif time.monotonic() - heard_at > _SILENCE_S:
                return
            else:
                yield None
