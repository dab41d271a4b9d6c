"""This module finds runs and devices for the commands, on this machine or, if the address is a URL, on a head.

A run on a head is first copied here, so that a command always reads a local folder.
"""

from pathlib import Path

from farm.base.errors import InputError
from farm.pool.choose import PoolTarget
from farm.pool.jobs_address import address_in_force, is_url
from farm.record.fleet import Fleet
from farm.remote.copy import Diverged
from farm.run.session import survey_fleet
from farm.store.runs import StoredRun, find_run, list_runs, run_at


def head_address(address: str | None) -> str | None:
    """Return the address from the flag or the environment if it is a URL, with any password. Otherwise return None."""
    address = address_in_force(address)
    if is_url(address):
        return address
    if address.rstrip("/").endswith(":8265"):  # without http://, it would select this machine's runs
        raise InputError("8265 is the port of Ray's dashboard, so write its address as a URL: http://HEAD:8265")
    return None


def way_back(recorded: str | None) -> str | None:
    """Return the address at which to continue a run, given the address that the run recorded.

    A URL in the environment wins over a recorded URL, which may be reachable only from inside a cluster.
    """
    return (head_address(None) or recorded) if is_url(recorded or "") else recorded


def head_that_has(reference: str, address: str | None) -> str | None:
    """Return the URL of the head on which to look `reference` up, or None if it is looked up on this machine."""
    return None if run_at(Path(reference)) else head_address(address)


def local_run(reference: str, runs_dir: Path, address: str | None) -> Path:
    """Return the local folder of a run, first copying the run into `runs_dir` if it is on a head.

    `reference` is a run folder, a run id, a tag or 'latest'.
    """
    if (url := head_that_has(reference, address)) is None:
        return find_run(reference, runs_dir)

    from farm.remote.fetch import fetch  # imported late, because most lookups are local
    from farm.remote.head import connect

    with connect(url) as head:
        try:
            return fetch(head, reference, runs_dir)
        except InputError as error:
            if isinstance(error, Diverged) or not (own := run_at(runs_dir / reference)):
                raise
            raise InputError(f"{error}; for this machine's copy, give its folder, {own}") from None


def runs_at(address: str | None, runs_dir: Path) -> list[StoredRun]:
    if (url := head_address(address)) is None:
        return list_runs(runs_dir)

    from farm.remote.head import connect

    with connect(url) as head:
        return head.runs()


def fleet_at(address: str | None) -> Fleet:
    if (url := head_address(address)) is None:
        return survey_fleet(PoolTarget(address))

    from farm.remote.head import connect
    from farm.remote.orders import ListNodes

    with connect(url) as head:
        return head.ask(ListNodes(url=head.url), Fleet)
