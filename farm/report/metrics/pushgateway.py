"""Pushes a run's progress and results to a Prometheus Pushgateway, and deletes retired groups from it.

farm/report/delivery.py uses it during and after a run, and `farm publish` uses it later.
"""

import json
import time
from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from itertools import product
from urllib.parse import unquote, urlsplit
from urllib.request import Request

from prometheus_client import delete_from_gateway, push_to_gateway

from farm.base.errors import FarmError, InputError
from farm.base.text import one_line
from farm.gemm.archs import is_arch, parse_selector
from farm.record.events import Event
from farm.record.fleet import ANY_GPU
from farm.record.plan import Plan
from farm.record.request import Request as RunRequest
from farm.report.metrics.gauges import gauges_by_group
from farm.report.metrics.jobs import ALL_JOBS, PROGRESS, SUCCESS, job_of
from farm.report.metrics.links import lost_run_gauge, report_gauge
from farm.report.metrics.names import LAST_START, LAST_SUCCESS, Gauge, Group, labelled, registry_of, suite_labels
from farm.report.metrics.pushgateway_http import answer_to, send
from farm.report.metrics.pushgateway_progress import ProgressPusher
from farm.results.summary.types import Summary
from farm.store.runs import StoredRun

# One request may take this long, from connecting to the last byte of its answer.
REQUEST_LIMIT_S = 15.0
# A whole push may take as long as one request, and this much more for each group. A full gateway is slow to check one.
GROUP_ALLOWANCE_S = 3.0
# For each job and group on the gateway, this holds when its run began. In a job of successes, it is when the run ended.
Stamps = dict[tuple[str, Group], float]


class GatewayError(FarmError):
    """The gateway could not be reached, or it refused a request."""


class Pushgateway:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(url)
        except ValueError as error:
            raise InputError("--pushgateway must be an http or https URL, such as http://gateway:9091") from error
        # The URL is kept without its password, so that no message can leak it.
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl().rstrip("/")
        login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}"
        token = b64encode(login.encode(errors="surrogateescape")).decode()
        self._headers = {"Authorization": f"Basic {token}"} if parts.username else {}

    def watch(self, plan: Plan, history: Sequence[Event]) -> ProgressPusher:
        """Return a watcher that pushes the run's progress. This method is a `farm.record.watcher.Watch`."""
        job = job_of(plan.request, plan.suites, simulated=plan.simulated) + PROGRESS
        return ProgressPusher(plan, history, lambda group, gauges: self._try_send(job, group, gauges, _deadline_for(1)))

    def try_push(self, summary: Summary) -> str | None:
        """Push the results at the end of a run.

        Return a message if that failed or a newer run was there, or else None.
        """
        was_resumed = (summary.finished_at - summary.started_at).total_seconds() > summary.duration_s
        try:
            kept = self.push(summary, keep_newer=was_resumed)
        except GatewayError as error:
            return str(error)
        return f"{self.url} keeps a newer run of the same suite" if kept else None

    def push(self, summary: Summary, *, keep_newer: bool) -> list[Group]:
        """Replace each of the run's groups whole, so that a fixed or removed case disappears.

        With `keep_newer`, leave alone the groups that hold a newer run, and return them.
        """
        job = job_of(summary.request, summary.suites, simulated=summary.simulated)
        groups, kept = gauges_by_group(summary), []
        deadline = _deadline_for(len(groups))
        stamps = self._stamps() if keep_newer else {}
        for group, gauges in groups.items():
            if stamps.get((job, group), 0) > summary.started_at.timestamp():
                kept.append(group)
            else:
                link = labelled([report_gauge(summary)], group, simulated=summary.simulated)
                self._send(job, group, [gauge for gauge in gauges if gauge.name != LAST_SUCCESS] + link, deadline)
            success = [gauge for gauge in gauges if gauge.name == LAST_SUCCESS]
            if success and stamps.get((job + SUCCESS, group), 0) < summary.finished_at.timestamp():
                self._send(job + SUCCESS, group, success, deadline)
        if not kept:
            absent = _absent_families(summary)
            for group in absent:
                self._try_send(job, group, [], deadline)
            for group in (*groups, *absent):  # a run that was killed left its progress behind
                self._try_send(job + PROGRESS, group, [], deadline)
        return kept

    def push_loss(self, run: StoredRun, request: RunRequest) -> None:
        """Record that a run was sent to a head, or was meant to be, and that no result came back.

        The loss has a group of its own for each suite, so it replaces no results, and the head may still push the
        run's. Nothing deletes it: the alert and the dashboards ignore a loss once a run has ended after it began.
        """
        job, suites = job_of(request, run.suites, simulated=run.simulated), suite_labels(run.suites)
        deadline = _deadline_for(len(suites))
        for group in (Group(suite, arch="any", kernel="any") for suite in suites):
            self._send(job, group, labelled([lost_run_gauge(run)], group, simulated=run.simulated), deadline)

    def forget(self, wanted: Mapping[str, str]) -> list[tuple[str, Group]]:
        """Delete those of farm's groups that have all these labels, and return them with their jobs."""
        found = [
            (job, group) for job, group in self._stamps() if wanted.items() <= (group._asdict() | {"job": job}).items()
        ]
        deadline = _deadline_for(len(found))
        for job, group in found:
            self._send(job, group, [], deadline)
        return sorted(found)

    def _stamps(self) -> Stamps:
        request = Request(f"{self.url}/api/v1/metrics", headers=self._headers)
        stamps: Stamps = {}
        with self._as_gateway_error("read"):
            for held in json.loads(answer_to(request, time.monotonic() + REQUEST_LIMIT_S))["data"]:
                key = dict(held["labels"])
                if (job := key.pop("job")) in ALL_JOBS and key.keys() == set(Group._fields):
                    stamp = held.get(LAST_START) or held.get(LAST_SUCCESS)
                    stamps[job, Group(**key)] = float(stamp["metrics"][0]["value"]) if stamp else 0
        return stamps

    def _send(self, job: str, group: Group, gauges: list[Gauge], deadline: float) -> None:
        """Replace a group with these gauges, or delete the group if there are none."""

        def handler(
            url: str, method: str, timeout: float | None, headers: list[tuple[str, str]], data: bytes
        ) -> Callable[[], None]:
            request = Request(url, data, dict(headers) | self._headers, method=method)
            return partial(send, request, min(deadline, time.monotonic() + REQUEST_LIMIT_S))

        with self._as_gateway_error("push to"):
            if gauges:
                push_to_gateway(self.url, job, registry_of(gauges), group._asdict(), handler=handler)
            else:
                delete_from_gateway(self.url, job, group._asdict(), handler=handler)

    def _try_send(self, job: str, group: Group, gauges: list[Gauge], deadline: float) -> None:
        with suppress(GatewayError):
            self._send(job, group, gauges, deadline)

    @contextmanager
    def _as_gateway_error(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:  # the answer may be any JSON
            raise GatewayError(one_line(f"could not {action} {self.url}: {error}")) from error


def _deadline_for(groups: int) -> float:
    return time.monotonic() + REQUEST_LIMIT_S + groups * GROUP_ALLOWANCE_S


def _absent_families(summary: Summary) -> list[Group]:
    """Return the groups that an earlier run may have pushed under a family's name, when no member was present.

    No later run would replace those groups, so they have to be deleted.
    """
    words = (word for text in (summary.request.archs if summary.request else ()) for word in text.split(","))
    families = {selector for selector in map(parse_selector, words) if not is_arch(selector)} | {ANY_GPU}
    absent = sorted(families - set(summary.archs))
    return list(map(Group._make, product(suite_labels(summary.suites), absent, summary.kernels)))
