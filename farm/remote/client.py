"""This module is a client of Ray's Jobs API. It knows nothing of runs: `head.py` decides what the jobs do.

It makes the REST calls itself, because Ray's own client sets no timeouts, puts the URL's password in its errors, and
would import Ray into the process that owns the exit code.
"""

import asyncio
import secrets
from base64 import b64encode
from collections.abc import Coroutine, Generator, Mapping
from datetime import datetime
from http import HTTPStatus
from typing import Any, TypeVar

import aiohttp
from pydantic import BaseModel, TypeAdapter

from farm.base.errors import FarmError, InputError
from farm.base.text import one_line, size_text
from farm.base.threads import Thread
from farm.pool.jobs_address import JobsAddress, find_token
from farm.remote.patience import Patience, Rejected, Unreachable

MAX_PACKAGE_BYTES = 100 * 2**20  # the dashboard's limit on a request
TICK_S = 0.5
_TIMEOUT = aiohttp.ClientTimeout(connect=10, sock_read=30)
_MAY_PASS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
T = TypeVar("T")


class _NotFound(InputError):
    pass


class RayJob(BaseModel):
    submission_id: str | None = None
    status: str
    message: str | None = None
    start_time: datetime | None = None
    driver_exit_code: int | None = None
    metadata: dict[str, str] | None = None

    @property
    def is_going(self) -> bool:
        return self.status in ("PENDING", "RUNNING")


class _Version(BaseModel):
    ray_version: str


class _Log(BaseModel):
    logs: str


class _Stop(BaseModel):
    stopped: bool


class JobsClient:
    def __init__(self, address: JobsAddress, patience: Patience | None = None) -> None:
        """Connect to `address`, and raise unless a Ray head answers there and accepts our credentials.

        Connecting, and each later `submit`, are tried again for as long as `patience` allows.
        """
        self.url, self._patience = address.url, patience or Patience()
        self._headers: dict[str, str] = {}
        if address.login:
            self._headers["Authorization"] = "Basic " + b64encode(":".join(address.login).encode()).decode()
        # The event loop gets its own thread, because the caller's may have a loop already, as in a notebook.
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, daemon=True)  # errors go to the caller of `_wait`
        self._thread.start()
        self._session = self._wait(_new_session())
        try:
            self._patience.keep_trying(lambda: self._log_in(has_login=bool(address.login)))
        except BaseException:
            self.close()
            raise

    def _log_in(self, has_login: bool) -> None:
        self._refusal = "asks for a token: set RAY_AUTH_TOKEN, or RAY_AUTH_TOKEN_PATH"
        # A head without token auth refuses a token, so none is sent until it is asked for.
        if self._wait(self._send("GET", "/api/version"))[0] == HTTPStatus.UNAUTHORIZED and (found := find_token()):
            self._headers["X-Ray-Authorization" if has_login else "Authorization"] = f"Bearer {found[0]}"
            self._refusal = f"refused the token in {found[1]}"
        self._refusal += "; or the URL's password is wrong" * has_login
        self._read(_Version, "GET", "/api/version")

    def submit(
        self, job_id: str, entrypoint: str, zipped: bytes, metadata: Mapping[str, str], environment: Mapping[str, str]
    ) -> None:
        """Submit a job whose working folder is the archive `zipped`.

        The Jobs API shows the other arguments to whoever asks, but it never shows the archive.
        """
        if len(zipped) > MAX_PACKAGE_BYTES:
            limit = size_text(MAX_PACKAGE_BYTES)
            raise InputError(f"the run's files come to {size_text(len(zipped))} zipped, past Ray's limit of {limit}")
        package = f"_ray_pkg_{secrets.token_hex(8)}.zip"
        runtime_env = {"working_dir": f"gcs://{package}", "env_vars": dict(environment)}
        job = {"submission_id": job_id, "entrypoint": entrypoint, "runtime_env": runtime_env, "metadata": {**metadata}}
        may_have_started = False

        def attempt() -> None:
            nonlocal may_have_started
            self._call("PUT", f"/api/packages/gcs/{package}", data=zipped)  # each time, as a restart loses it
            may_have_started = True
            try:
                self._call("POST", "/api/jobs/", json=job)
            except Unreachable:
                # Only the answer may have been lost. Ray takes an id once, so another attempt starts no second job.
                if self.job(job_id) is None:
                    raise

        try:
            self._patience.keep_trying(attempt)
        except FarmError as error:
            if may_have_started and not isinstance(error, Rejected):
                raise type(error)(f"{error}; it may have started job {job_id} all the same") from None
            raise

    def job(self, job_id: str) -> RayJob | None:
        """Return the job, or None if the head does not know it, as after a restart of the head."""
        try:
            return self._read(RayJob, "GET", f"/api/jobs/{job_id}")
        except _NotFound:
            return None

    def jobs(self) -> list[RayJob]:
        return self._read(list[RayJob], "GET", "/api/jobs/")

    def stop(self, job_id: str) -> bool:
        """Ask the job to stop, and return whether the request reached it. It does not reach a job just submitted."""
        try:
            return self._read(_Stop, "POST", f"/api/jobs/{job_id}/stop").stopped
        except _NotFound:
            return False

    def log(self, job_id: str) -> str:
        return self._read(_Log, "GET", f"/api/jobs/{job_id}/logs").logs

    def tail(self, job_id: str) -> Generator[str, None, None]:
        """Yield the job's log from its start, in pieces, and an empty piece for each `TICK_S` of silence.

        The generator ends when the job ends, and also when the connection drops.
        """
        socket = self._wait(self._open(f"/api/jobs/{job_id}/logs/tail"))
        try:
            while (piece := self._wait(_next_piece(socket))) is not None:
                yield piece
        finally:
            self._wait(socket.close())

    def close(self) -> None:
        self._wait(self._session.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _read(self, kind: type[T], method: str, path: str) -> T:
        body = self._call(method, path)
        try:
            return TypeAdapter(kind).validate_json(body)
        except ValueError:
            raise InputError(self._not_ray) from None

    def _call(self, method: str, path: str, **content: Any) -> bytes:
        status, body = self._wait(self._send(method, path, **content))
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise InputError(f"the Ray head at {self.url} {self._refusal}")
        if status == HTTPStatus.NOT_FOUND or 300 <= status < 400:
            raise _NotFound(self._not_ray)
        if status != HTTPStatus.OK:
            cause = body.decode(errors="replace").strip(" .\n").rpartition("\n")[2]  # the last line of a traceback
            kind = Rejected if 400 <= status < 500 and status not in _MAY_PASS else Unreachable
            raise kind(one_line(f"the Ray head at {self.url} answered HTTP {status}: {cause}"))
        return body

    @property
    def _not_ray(self) -> str:
        return f"what answers at {self.url} is not Ray's Jobs API; give the head's dashboard port, usually 8265"

    async def _send(self, method: str, path: str, **content: Any) -> tuple[int, bytes]:
        # Redirects are not followed, because one could send the token to another host.
        request = self._session.request(
            method, self.url + path, headers=self._headers, allow_redirects=False, **content
        )
        async with request as response:
            return response.status, await response.read()

    async def _open(self, path: str) -> Any:
        # Ray never answers a request to close the socket, so do not wait for an answer.
        timeout = aiohttp.ClientWSTimeout(ws_close=0.01)
        return await self._session.ws_connect(self.url + path, headers=self._headers, timeout=timeout)

    def _wait(self, coroutine: Coroutine[Any, Any, T]) -> T:
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            # Do not chain the error, because aiohttp's errors carry the request's headers, and so the token.
            raise Unreachable(f"cannot reach the Ray head at {self.url}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, aiohttp.ClientConnectorError):
        refused = isinstance(error.os_error, ConnectionRefusedError)
        return "connection refused" if refused else one_line(str(error.os_error))
    if isinstance(error, aiohttp.WSServerHandshakeError):
        return f"a job's log comes over a WebSocket, which was refused with HTTP {error.status}"
    return f"no HTTP answer ({type(error).__name__}); is that the dashboard's port, usually 8265?"


async def _new_session() -> aiohttp.ClientSession:
    # Keep-alive is off, because a connection that a proxy has dropped would fail the next POST.
    return aiohttp.ClientSession(timeout=_TIMEOUT, connector=aiohttp.TCPConnector(force_close=True))


async def _next_piece(socket: Any) -> str | None:
    try:
        message = await socket.receive(TICK_S)
    except TimeoutError:
        return ""
    return message.data if message.type == aiohttp.WSMsgType.TEXT else None
