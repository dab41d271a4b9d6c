"""This module defines the options and value types that several commands share."""

import re
from pathlib import Path

import click

from farm.base import defaults

_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Duration(click.ParamType):  # type: ignore[type-arg]
    """This type reads a duration such as `90`, `1.5s`, `10m`, `2h` or `30d`, and gives it in seconds."""

    name = "duration"

    def __init__(self, *, allow_zero: bool = False) -> None:
        self._allow_zero = allow_zero

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+)\s*(ms|s|m|h|d|)", str(value).strip().lower())
        if not match or not (float(match[1]) or self._allow_zero):
            self.fail(f"'{value}' is not a positive duration such as 30, 30s, 10m, 2h or 7d", param, ctx)
        return float(match[1]) * _SECONDS[match[2]]


class Percent(click.ParamType):  # type: ignore[type-arg]
    """This type reads a percentage, written as `5` or `5%`."""

    name = "percent"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        match = re.fullmatch(r"(\d{1,6}\.?\d*|\.\d+)\s*%?", str(value).strip())
        if not match:
            self.fail(f"'{value}' is not a percentage such as 5 or 2.5%", param, ctx)
        return float(match[1])


def _url_or_local(context: click.Context, option: click.Parameter, address: str | None) -> str | None:
    from farm.pool.jobs_address import is_url

    if address is None or address == defaults.LOCAL:
        return None
    if not is_url(address):
        raise click.BadParameter("it must be a URL such as http://head:8265")
    return address


address_option = click.option(
    "--address",
    metavar="ADDRESS",
    help="Use this Ray cluster: http://HEAD:8265 from anywhere, or 'auto' or HOST:PORT from one of its nodes. "
    "'local' means this machine. [default: FARM_ADDRESS, then RAY_ADDRESS, then local]",
)
runs_dir_option = click.option(
    "--runs-dir",
    type=click.Path(path_type=Path),
    default=defaults.RUNS_DIR,
    envvar="FARM_RUNS_DIR",
    show_envvar=True,
    help="The folder that holds run folders.",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Use at most N devices per arch, or divide a CPU into N shares.",
)
wait_option = click.option(
    "--wait-for-nodes",
    type=Duration(allow_zero=True),
    default=0,
    show_default=False,
    help="Wait this long for an autoscaler to start the first node of an arch.",
)
pushgateway_option = click.option(
    "--pushgateway",
    metavar="URL",
    envvar="FARM_PUSHGATEWAY",
    show_envvar=True,
    help="Push the metrics to this Prometheus Pushgateway.",
)
exclude_device_option = click.option(
    "--exclude-device",
    multiple=True,
    metavar="DEVICE",
    help="Give no work to this device, named by its id in results, its UUID or its host. Repeatable; may be a glob.",
)
head_option = click.option(
    "--address",
    metavar="URL",
    help="Use the runs folder of the head at http://HEAD:8265, or with 'local', this machine's. [default: "
    "FARM_ADDRESS, then RAY_ADDRESS, then local]",
)
job_head_option = click.option(
    "--address",
    metavar="URL",
    help="The head that has the run, as http://HEAD:8265. [default: FARM_ADDRESS, then RAY_ADDRESS, then the "
    "head that RUN's local folder records]",
)
named_head_option = click.option(
    "--address",
    "head_url",
    metavar="URL",
    callback=_url_or_local,
    help="Use the runs folder of the head at http://HEAD:8265. This command ignores FARM_ADDRESS.",
)
upload_option = click.option(
    "--upload",
    metavar="URL",
    envvar="FARM_UPLOAD",
    show_envvar=True,
    help="Copy the run folder to URL/RUN_ID: a folder, s3://, gs://, sftp:// or whatever else fsspec reaches.",
)
detach_option = click.option(
    "--detach", is_flag=True, help="With an http address, print the run's id and exit once the head has accepted it."
)
overlap_option = click.option(
    "--no-overlap", is_flag=True, help="Start nothing, and exit with 3, if a run of the same suites is still going."
)
reconnect_option = click.option(
    "--reconnect",
    "reconnect_s",
    type=Duration(),
    help="With an http address, try for this long to reach the head, or to get a lost connection back. [default: "
    f"{defaults.CONNECT_S / 60:g}m to reach it, {defaults.RECONNECT_S / 60:g}m to get it back]",
)
