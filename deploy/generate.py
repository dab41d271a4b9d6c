"""Writes the committed files that are made from others. Run `python -m deploy.generate` in the repository's root."""

import re
from pathlib import Path
from textwrap import indent
from typing import Any

import yaml
from markdown_it import MarkdownIt
from pydantic.alias_generators import to_camel

from deploy.grafana.boards import DASHBOARDS

ROOT = Path(__file__).parents[1]
_NOTICE = "Made from {} by `python -m deploy.generate`. Edit that file, not this one."
_OBJECT = """\
# {notice}
apiVersion: monitoring.coreos.com/{version}
kind: {kind}
metadata:
  name: farm
spec:
{spec}"""
_PAGE = """\
<!doctype html>
<!-- {notice} -->
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>farm: runbook</title>
<style>
  body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }}
  pre {{ background: #8882; padding: .6rem; overflow-x: auto }}
</style>
{body}</html>
"""


def generated() -> dict[Path, str]:
    files = {f"deploy/grafana/dashboards/{name}": build() for name, build in DASHBOARDS.items()}
    files["k8s/components/monitoring/rules.yaml"] = _rules("deploy/prometheus/alerts.yml")
    files["k8s/components/alert-routing/routing.yaml"] = _routing("deploy/alertmanager/alertmanager.yml")
    files["deploy/reports/runbook.html"] = _runbook("docs/runbook.md")
    return {ROOT / name: text for name, text in files.items()}


def _rules(source: str) -> str:
    alerts = (ROOT / source).read_text()
    spec = indent(alerts[alerts.index("groups:") :], "  ")
    return _OBJECT.format(notice=_NOTICE.format(source), version="v1", kind="PrometheusRule", spec=spec)


def _routing(source: str) -> str:
    config = _in_camel_case(yaml.safe_load((ROOT / source).read_text()))
    for receiver in config["receivers"]:
        for hook in receiver.get("slackConfigs", ()):
            del hook["apiUrlFile"]
            hook["apiURL"] = {"name": "farm-alerts", "key": "url"}
    spec = indent(yaml.safe_dump(config, sort_keys=False, width=116), "  ")
    return _OBJECT.format(notice=_NOTICE.format(source), version="v1alpha1", kind="AlertmanagerConfig", spec=spec)


def _in_camel_case(value: Any) -> Any:
    """Spell Alertmanager's keys as the Prometheus Operator does."""
    if isinstance(value, dict):
        return {to_camel(key): _in_camel_case(inner) for key, inner in value.items()}
    return list(map(_in_camel_case, value)) if isinstance(value, list) else value


def _runbook(source: str) -> str:
    """Return the runbook as a page. The server has no other page of the manual, so a link to one becomes its path."""
    text = re.sub(r"\[([^]]+)\]\(([\w-]+\.md)[^)]*\)", r"\1 (docs/\2)", (ROOT / source).read_text())
    body = re.sub(r"<h2>(\w+)<", lambda name: f'<h2 id="{name[1].lower()}">{name[1]}<', MarkdownIt().render(text))
    return _PAGE.format(notice=_NOTICE.format(source), body=body)


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
