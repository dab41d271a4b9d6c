"""Sends a message to Apprise URLs. It is the only module that sees them, and it never repeats any part of one.

A URL is a secret, and Apprise's log and exceptions may quote it. So a URL is named by its place in the list, and
neither of those is passed on.
"""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue

import apprise

from farm.base.errors import InputError
from farm.base.threads import start_thread
from farm.report.notify.message import Message

SEND_WAIT_S = 10.0
_ADVICE = "to see why, try `apprise -vv -b test URL`"


class Recipients:
    def __init__(self, urls: Sequence[str]) -> None:
        logging.getLogger("apprise").disabled = True
        # With a limit of its own, Apprise would send from a thread that Python waits for when it exits.
        asset = apprise.AppriseAsset(app_id="farm", app_desc="farm", async_mode=False, service_timeout=0)
        self._services: dict[str, apprise.Apprise] = {}
        self._unreadable: list[int] = []
        for number, url in enumerate(urls, start=1):
            service = None
            with suppress(Exception):
                service = apprise.Apprise.instantiate(url, asset=asset)
            if service is None:
                self._unreadable.append(number)
            else:
                self._services[f"URL {number} ({service.service_name})"] = apprise.Apprise(service, asset=asset)

    def check(self) -> None:
        """Refuse a bad URL before the run starts, since nobody would otherwise learn of it until a night went red."""
        for number in self._unreadable:
            raise InputError(f"Apprise cannot use URL {number} of --notify or FARM_NOTIFY; {_ADVICE}")

    def send(self, message: Message) -> tuple[bool, list[str]]:
        """Send to all the URLs at once. Return whether any took the message, and a line for each that did not."""
        answers: SimpleQueue[tuple[str, bool]] = SimpleQueue()

        def send_to(name: str) -> None:
            sent = self._services[name].notify(message.body, message.title, message.tone, apprise.NotifyFormat.TEXT)
            answers.put((name, bool(sent)))

        def fail(name: str, error: Exception) -> None:
            answers.put((name, False))

        for name in self._services:
            start_thread(partial(send_to, name), partial(fail, name))
        failures = dict.fromkeys(self._services, f"it did not answer within {SEND_WAIT_S:g} s")
        deadline = time.monotonic() + SEND_WAIT_S
        with suppress(Empty):
            for _ in self._services:
                name, was_sent = answers.get(timeout=max(0, deadline - time.monotonic()))
                if was_sent:
                    del failures[name]
                else:
                    failures[name] = "it refused the message, or could not be reached"
        lines = [f"could not notify {name}: {why}; {_ADVICE}" for name, why in failures.items()]
        return len(failures) < len(self._services), lines
