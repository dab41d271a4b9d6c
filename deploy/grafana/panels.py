"""Builds the panels that boards.py uses, and the dashboard around them, with Grafana's own SDK."""

import json
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from grafana_foundation_sdk.builders import (
    bargauge,
    common,
    dashboard,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
)
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

_SOURCE = options.DataSourceRef(type_val="prometheus", uid="${datasource}")
_LATEST = common.ReduceDataOptions().calcs(["lastNotNull"])
# Each step is the value from which a colour applies, and that colour. What has no value gets none of them.
Steps = Sequence[tuple[float, str]]
PLAIN: Steps = ()
ZERO_IS_GOOD: Steps = ((0, "green"), (1, "red"))
ONE_IS_GOOD: Steps = ((0, "red"), (1, "green"))


class Column(NamedTuple):
    title: str
    expression: str
    unit: str = "none"
    steps: Steps = PLAIN


def number(title: str, expression: str, unit: str = "none", steps: Steps = PLAIN, empty: str = "no run") -> Any:
    panel = stat.Panel().graph_mode(options.BigValueGraphMode.NONE).thresholds(_thresholds(steps)).no_value(empty)
    panel.reduce_options(_LATEST)
    return _with_queries(panel, title, [_query(expression).instant()], span=4, height=4).unit(unit)


def trend(title: str, expression: str, legend: str, unit: str = "none", span: int = 12) -> Any:
    """Return a graph over time. A value holds from one run to the next, so the line is drawn as a staircase."""
    key = common.VizLegendOptions().show_legend(True).display_mode(options.LegendDisplayMode.LIST)
    panel = timeseries.Panel().line_interpolation(options.LineInterpolation.STEP_AFTER).legend(key)
    return _with_queries(panel, title, [_query(expression).range().legend_format(legend)], span).unit(unit)


def timeline(title: str, expression: str, legend: str, bad: str, good: str) -> Any:
    words = {"0": models.ValueMappingResult(bad, "red"), "1": models.ValueMappingResult(good, "green")}
    panel = statetimeline.Panel().mappings([models.ValueMap(words)]).show_value(options.VisibilityMode.NEVER)
    # A timeline that is coloured by thresholds ignores the mappings, so we give it a fixed colour.
    panel.color_scheme(dashboard.FieldColor().mode(models.FieldColorModeId.FIXED).fixed_color("gray"))
    return _with_queries(panel, title, [_query(expression).range().legend_format(legend)], span=24)


def bars(title: str, expression: str, legend: str, steps: Steps, empty: str, most: float = 1) -> Any:
    panel = bargauge.Panel().orientation(options.VizOrientation.HORIZONTAL).thresholds(_thresholds(steps))
    panel.unit("percentunit").min(0).max(most).no_value(empty).reduce_options(_LATEST)
    # Without a name of its own, the only bar of a panel is shown with none.
    panel.display_name(re.sub(r"{{(\w+)}}", r"${__field.labels.\1}", legend))
    return _with_queries(panel, title, [_query(expression).instant().legend_format(legend)], span=12)


def rows(title: str, by: str, columns: Sequence[Column], empty: str = "no run", span: int = 24) -> Any:
    """Return a table with a row for each combination of the labels in `by`. An untitled column only selects rows."""
    queries = [_query(f"max by ({by}) ({one.expression})").instant().format(PromQueryFormat.TABLE) for one in columns]
    fields = [f"Value #{letter}" for letter in ascii_uppercase[: len(columns)]] if len(columns) > 1 else ["Value"]
    titles = {field: column.title for field, column in zip(fields, columns, strict=True)}
    layout = {
        "excludeByName": {"Time": True} | {field: True for field, shown in titles.items() if not shown},
        "renameByName": {field: shown for field, shown in titles.items() if shown},
        "indexByName": {field: index for index, field in enumerate([*by.split(", "), *fields])},
    }
    panel = table.Panel().filterable(True).description(f"Empty means: {empty}.")
    panel.with_transformation(models.DataTransformerConfig("merge", options={}))
    panel.with_transformation(models.DataTransformerConfig("organize", options=layout))
    for column in filter(lambda column: column.title, columns):
        look = {
            "unit": column.unit,
            "thresholds": _thresholds(column.steps).build(),
            "custom.cellOptions": {"type": "color-text"},
        }
        panel.override_by_name(column.title, [models.DynamicConfigValue(*setting) for setting in look.items()])
    return _with_queries(panel, title, queries, span)


def reports(title: str, selector: str) -> Any:
    """Return a table of the runs in the dashboard's time range, newest first, in which each id opens its report."""
    started = Column("started", f"1000 * max_over_time({selector}[$__range])", "dateTimeAsIso")
    panel = rows(title, "run_id, result, reports_url", [started]).height(6)
    server = "${__data.fields.reports_url:raw}"
    for field, words, url in (
        ("run_id", "Open the report", server + "/${__data.fields.run_id}/report.html"),
        ("reports_url", "List all runs", server + "/"),
    ):
        link = {"title": words, "url": url, "targetBlank": True}
        panel.override_by_name(field, [models.DynamicConfigValue("links", [link])])
    panel.description("A run's id opens its report, if the run was submitted with FARM_REPORT_URL.")
    return panel.sort_by([common.TableSortByFieldState().display_name("started").desc(True)])


def choice(label: str, selector: str) -> Any:
    """Return a dashboard variable with which the user selects any number of a label's values."""
    variable = dashboard.QueryVariable(label).datasource(_SOURCE).query(f"label_values({selector}, {label})")
    variable.refresh(models.VariableRefresh.ON_TIME_RANGE_CHANGED).sort(models.VariableSort.ALPHABETICAL_ASC)
    return variable.multi(True).include_all(True).all_value(".*").current(models.VariableOption(True, "All", "$__all"))


def dashboard_json(uid: str, title: str, since: str, variables: Sequence[Any], panels: Sequence[Any]) -> str:
    board = dashboard.Dashboard(title).uid(uid).tags(["farm"]).time(since, "now").refresh("1m")
    others = dashboard.DashboardLink("farm").type(models.DashboardLinkType.DASHBOARDS).tags(["farm"])
    board.link(others.include_vars(True)).tooltip(models.DashboardCursorSync.CROSSHAIR)
    board.with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    jobs = dashboard.CustomVariable("job").values("farm,farm_hunt,farm_adhoc,farm_simulated")
    board.with_variable(jobs.current(models.VariableOption(True, "farm", "farm")))
    for variable in variables:
        board.with_variable(variable)
    for panel_id, panel in enumerate(panels, start=1):
        board.with_panel(panel.id(panel_id))
    return json.dumps(board.build(), cls=JSONEncoder, indent=1, sort_keys=True) + "\n"


def _with_queries(panel: Any, title: str, queries: Sequence[Any], span: int, height: int = 8) -> Any:
    for letter, query in zip(ascii_uppercase, queries, strict=False):
        panel.with_target(query.ref_id(letter))
    return panel.title(title).datasource(_SOURCE).span(span).height(height)


def _query(expression: str) -> Any:
    return prometheus.Dataquery().datasource(_SOURCE).expr(expression)


def _thresholds(steps: Steps) -> Any:
    config = dashboard.ThresholdsConfig().mode(models.ThresholdsMode.ABSOLUTE)
    # Grafana gives the first step's colour to a panel or a cell without data, so that step must claim nothing.
    return config.steps([models.Threshold(None, "text"), *(models.Threshold(*step) for step in steps)])
