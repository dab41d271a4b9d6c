"""`farm cases` lists the cases that a suite expands to, or the pairs of features that none of them has."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import click

from farm.base.text import count_of, one_line
from farm.cli.suite_options import filter_option, include_option, set_option

if TYPE_CHECKING:
    from farm.suite.tree import Entry


@click.command()
@click.argument("suite")
@click.option(
    "--arch", help="List only the cases for this arch, and mark those that it cannot run. A family means its flagship."
)
@click.option("--coverage", is_flag=True, help="List the pairs of features that the suite never tries instead.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per line.")
@include_option
@filter_option
@set_option
def cases(
    suite: str,
    arch: str | None,
    coverage: bool,
    as_json: bool,
    include_dirs: tuple[str, ...],
    filter: tuple[str, ...],
    set: tuple[str, ...],
) -> None:
    """List the cases of SUITE: a built-in name, a file in any format that farm reads, or a folder."""
    from farm.gemm.archs import flagship, parse_selector
    from farm.run.planning import suite_notices
    from farm.suite.load import load_suites

    member = flagship(parse_selector(arch)) if arch else None
    (loaded,) = load_suites([suite], include_dirs, filter, set)
    total = (_print_coverage if coverage else _print_cases)(loaded.entries_for(member), member, as_json)
    for notice in suite_notices([loaded]):
        click.echo(f"note: {notice}", err=True)
    if not as_json:
        click.echo(total, err=True)


def _print_cases(entries: dict[str, Entry], arch: str | None, as_json: bool) -> str:
    """Print a line for each case, and return their total in words."""
    from farm.kernels.capability import why_unsupported

    for case_id, entry in entries.items():
        reason = why_unsupported(entry.case, arch)
        if as_json:
            listing = entry.case.listing(entry.name) | {"source": entry.source} | entry.hints.given()
            optional = {"category": entry.category, "unsupported": reason}
            print(json.dumps(listing | {key: value for key, value in optional.items() if value}))
        else:
            label, calls = entry.case.label, entry.hints.calls
            name = "" if entry.name == label else f"{one_line(entry.name)}: "
            remarks = (
                calls is not None and count_of(calls, "call"),
                not entry.hints.timed and "untimed",
                reason and f"unsupported: {one_line(reason)}",
            )
            print(f"{case_id}  {name}{one_line(label)}" + "".join(f"  ({remark})" for remark in remarks if remark))
    return count_of(len(entries), "case") + (f" for {arch}" if arch else "")


def _print_coverage(entries: dict[str, Entry], arch: str | None, as_json: bool) -> str:
    """Print what the cases never try, and return the total in words."""
    from farm.report.coverage import coverage_json_lines, coverage_lines, coverage_of, coverage_total

    coverage = coverage_of((entry.case for entry in entries.values()), arch)
    for line in (coverage_json_lines if as_json else coverage_lines)(coverage):
        print(line)
    return coverage_total(coverage, arch)
