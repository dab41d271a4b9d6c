"""What a panel of the shipped dashboards shows: Prometheus answers its queries, and Grafana's library displays them."""

import json
import os
from pathlib import Path
from string import Template
from typing import NamedTuple

import pytest

from tests.deploy.servers import ROOT, output_of

_LIBRARY = ROOT / "build/grafana/node_modules"
BOARDS = ("fleet", "performance", "devices")


class Shown(NamedTuple):
    text: str
    value: object  # None without data
    colour: str | None  # "green", "red", "yellow", "orange", "blue", or "text" for none
    name: str | None = None  # of a bar
    link: str | None = None  # of a table's cell


def panels_of(board):
    return json.loads((ROOT / f"deploy/grafana/dashboards/farm-{board}.json").read_text())["panels"]


def shown_on(ask, board="fleet", **variables):
    """Return what each panel but the graphs shows now, by its title. `ask` is what `servers.prometheus` gives.

    A number is one `Shown`, and a bar gauge a list of them. A table is a list of rows, each a `Shown` by column.
    """
    if not _LIBRARY.is_dir():
        pytest.skip("needs Grafana's library: run `scripts/install-grafana-data`")
    everything = dict.fromkeys(("suite", "arch", "kernel", "dtype", "name", "host"), ".*")
    variables = everything | {"job": "farm", "__range": "14d"} | variables
    panels = [panel for panel in panels_of(board) if panel["type"] in ("stat", "bargauge", "table")]
    given = [{"panel": panel, "frames": list(_frames(ask, panel, variables))} for panel in panels]
    script, environment = Path(__file__).with_name("panels.cjs"), os.environ | {"NODE_PATH": str(_LIBRARY)}
    answers = json.loads(output_of("node", script, input=json.dumps(given), env=environment))
    shown = {}
    for panel, items in zip(panels, answers, strict=True):
        if panel["type"] == "table":
            shown[panel["title"]] = [{column: Shown(**cell) for column, cell in row.items()} for row in items]
        else:
            values = [Shown(**item) for item in items]
            shown[panel["title"]] = values if panel["type"] == "bargauge" or len(values) > 1 else values[0]
    return shown


def _frames(ask, panel, variables):
    """Yield the answers to a panel's queries, in the shape that Grafana's Prometheus source gives them."""
    for target in panel["targets"]:
        series = ask("query", {"query": Template(target["expr"]).substitute(variables)})["result"]
        if target.get("format") != "table":
            for one in series:
                value = _field("Value", "number", [float(one["value"][1])]) | {"labels": one["metric"]}
                yield {"refId": target["refId"], "fields": [_field("Time", "time", [0]), value]}
        elif series:
            labels = sorted({label for one in series for label in one["metric"]})
            name = f"Value #{target['refId']}" if len(panel["targets"]) > 1 else "Value"
            fields = [
                _field("Time", "time", [0] * len(series)),
                *(_field(label, "string", [one["metric"].get(label, "") for one in series]) for label in labels),
                _field(name, "number", [float(one["value"][1]) for one in series]),
            ]
            yield {"refId": target["refId"], "fields": fields}


def _field(name, kind, values):
    return {"name": name, "type": kind, "values": values, "config": {}}
