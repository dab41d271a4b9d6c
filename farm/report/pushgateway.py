"""Sends a summary's metrics to a Prometheus Pushgateway."""

from collections.abc import Callable
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from prometheus_client import push_to_gateway
from prometheus_client.exposition import basic_auth_handler, default_handler

from farm.model.errors import InputError
from farm.model.summary import Summary
from farm.model.text import one_line
from farm.report.metrics import LAST_SUCCESS, gauges_by_group, registry_of

_TIMEOUT_S = 10


class Pushgateway:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(url)
        except ValueError as error:
            raise InputError("--pushgateway must be an http or https URL, such as http://gateway:9091") from error
        # Without the password, so that no message can leak it.
        self.url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._handler: Callable[..., Any] = default_handler
        if parts.username:
            user, password = unquote(parts.username), unquote(parts.password or "")
            self._handler = partial(basic_auth_handler, username=user, password=password)

    def try_push(self, summary: Summary) -> str | None:
        """Returns what went wrong. Each push replaces its whole group, so a fixed or removed case disappears."""
        # Neither a simulation nor a qualification may pass for the nightly of the same suite.
        job = "farm" + "_simulated" * summary.simulated + "_qualify" * (summary.qualification is not None)
        put = partial(push_to_gateway, self.url, timeout=_TIMEOUT_S, handler=self._handler)
        try:
            for group, gauges in gauges_by_group(summary).items():
                results = [gauge for gauge in gauges if gauge.name != LAST_SUCCESS]
                put(job, registry_of(results), group._asdict())
                # In a group of its own, or a failing run would erase it.
                if success := [gauge for gauge in gauges if gauge.name == LAST_SUCCESS]:
                    put(f"{job}_success", registry_of(success), group._asdict())
        except (OSError, HTTPException, ValueError) as error:
            detail = error.read().decode(errors="replace") if isinstance(error, HTTPError) else ""
            return one_line(f"could not push to {self.url}: {error} {detail}")
        return None
