"""This module takes `farm accept` to the runs folder whose baseline it is to change, here or on a cluster's head."""

from pathlib import Path
from typing import Any

from farm.base.text import require_utf8
from farm.launch.lookup import head_address
from farm.pool.jobs_address import is_url
from farm.run.accepting import Accept, Accepted, RunToAccept
from farm.store import outline
from farm.store.runs import run_at


def accept_run(
    reference: str, choice: dict[str, Any], address: str | None, runs_dir: Path, *, is_runs_dir_given: bool
) -> tuple[Accepted, str | None]:
    """Accept a run. Return what was accepted, and the URL of the head if it was accepted on one.

    Unless the user says otherwise, a folder is accepted where its run was made, since later runs look there.
    """
    url = head_address(address)
    if folder := run_at(Path(reference)):
        order = Accept(run=RunToAccept.in_folder(folder), **choice)
        plan = outline.plan_without_cases(folder)
        if not (url or address) and is_url(plan.request.address or ""):
            url = plan.request.address
        if not is_runs_dir_given:
            runs_dir = folder.absolute().parent if folder.absolute().name == plan.run_id else plan.request.runs_dir
    else:
        require_utf8(reference)
        order = Accept(run=reference, **choice)
    if url is None:
        return order.answer(runs_dir), None

    from farm.remote.head import connect  # imported late: aiohttp is slow to load

    with connect(url) as head:
        return head.ask(order, Accepted), head.url
