"""This module copies a run from a cluster's head to this machine, for commands such as `farm show`."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from farm.remote.mirror import Mirror
from farm.remote.orders import Fetch
from farm.remote.wire import Began, JobEnded
from farm.run.session import report
from farm.store.journal import read_journal
from farm.store.runs import is_being_written

if TYPE_CHECKING:
    from farm.remote.head import Head  # a local run imports this module, and aiohttp is slow to load


def fetch(head: "Head", reference: str, runs_dir: Path, out: Path | None = None) -> Path:
    """Bring the local copy of a run up to date with the head's journal, and return its folder."""
    with ExitStack() as stack:
        for item in stack.enter_context(head.reply_to(Fetch(reference=reference))):
            if isinstance(item, Began):
                folder = out or runs_dir / item.run_id
                if is_being_written(folder) and out is None:  # a submit is copying the run already
                    return folder
                mirror = stack.enter_context(closing(Mirror(folder, console=None)))
            elif isinstance(item, bytes) and item:
                mirror.take(item)
            elif isinstance(item, JobEnded):
                head.raise_if_refused(item)
        if mirror.has_grown:
            report(read_journal(folder)[0], folder)
    return folder
