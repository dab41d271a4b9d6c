"""`farm cases`: what a suite expands to."""

import json

import click

from farm.model.text import count_of, one_line


@click.command()
@click.argument("suite")
@click.option("--arch", help="Only the cases for this arch (for a family, its flagship), and which it cannot run.")
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
def cases(suite: str, arch: str | None, as_json: bool) -> None:
    """List the cases of SUITE: a built-in name, a file or a folder."""
    from farm.model.archs import flagship, parse_selector
    from farm.model.capability import why_unsupported
    from farm.suite.load import load_suites
    from farm.suite.plan import suite_notices

    member = flagship(parse_selector(arch)) if arch else None
    (loaded,) = load_suites([suite])
    entries = loaded.entries_for(member)
    for case_id, entry in entries.items():
        reason, label = why_unsupported(entry.case, member), entry.case.label
        if as_json:
            listing = entry.case.listing(entry.name) | {"source": entry.source}
            print(json.dumps(listing | ({"unsupported": reason} if reason else {})))
        else:
            name = "" if entry.name == label else f"{one_line(entry.name)}: "
            print(f"{case_id}  {name}{one_line(label)}" + (f"  (unsupported: {one_line(reason)})" if reason else ""))
    for notice in suite_notices([loaded]):
        click.echo(f"note: {notice}", err=True)
    if not as_json:
        click.echo(count_of(len(entries), "case") + (f" for {member}" if member else ""), err=True)
