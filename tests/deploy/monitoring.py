"""The whole way from a push to a person: a Pushgateway, Prometheus, Alertmanager and a web hook, all on loopback."""

import json
from contextlib import ExitStack, contextmanager
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from tests.deploy.dashboards import shown_on
from tests.deploy.servers import alertmanager, prometheus, pushgateway
from tests.support.commands import wait_until
from tests.support.webhook import Webhook


class Monitoring:
    """Give `gateway` to farm. `messages` lists what Alertmanager has sent, each with a title, title_link and text."""

    def __init__(self, gateway, ask, manager, hook):
        self.gateway, self.ask, self._manager, self._hook = gateway, ask, manager, hook

    @property
    def messages(self):
        return [body["attachments"][0] for body in self._hook.received]

    def query(self, expression):
        return self.ask("query", {"query": expression})["result"]

    def settle(self):
        """Wait until Prometheus has scraped all that was pushed so far, and has evaluated its rules on that."""
        families = text_string_to_metric_families(urlopen(f"{self.gateway}/metrics").read().decode())
        pushed = [sample.value for one in families if one.name == "push_time_seconds" for sample in one.samples]
        wait_until(lambda: {float(one["value"][1]) for one in self.query("push_time_seconds")} == set(pushed))
        for _ in range(2):  # the first evaluation may have begun before the scrape
            last = self._last_evaluation()
            wait_until(lambda last=last: self._last_evaluation() != last)

    def alerts(self):
        """Return the alerts that fire after the pushes so far, once Alertmanager has just those too."""
        self.settle()
        firing = [one for one in self.ask("alerts", {})["alerts"] if one["state"] == "firing"]
        wait_until(lambda: _names(json.load(urlopen(f"{self._manager}/api/v2/alerts"))) == _names(firing))
        return firing

    def alert_names(self):
        return _names(self.alerts())

    def message_titled(self, title):
        """Wait for a message such as "FarmRunLost is firing" or "FarmRunLost is resolved", and return the last one."""
        return wait_until(lambda: [one for one in self.messages if one["title"] == title], timeout_s=60)[-1]

    def panels(self, board="fleet", **variables):
        """Return what the panels show after the pushes so far. `dashboards.shown_on` describes the result."""
        self.settle()
        return shown_on(self.ask, board, **variables)

    def _last_evaluation(self):
        return self.ask("rules", {})["groups"][0]["lastEvaluation"]


@contextmanager
def monitoring(folder):
    """Start all four with the shipped rules and routing, only quicker, and give a `Monitoring`."""
    with ExitStack() as stack:
        hook, gateway = stack.enter_context(Webhook()), stack.enter_context(pushgateway())
        manager = stack.enter_context(alertmanager(folder, hook.http_url))
        ask = stack.enter_context(prometheus(folder, gateway, manager))
        wait_until(lambda: ask("alertmanagers", {})["activeAlertmanagers"])
        yield Monitoring(gateway, ask, manager, hook)


def _names(alerts):
    return sorted(one["labels"]["alertname"] for one in alerts)
