"""Run folders: naming a new one, and finding an old one by path, by id or as `latest`."""

import os
import secrets
from datetime import datetime
from pathlib import Path

from farm.model.errors import InputError
from farm.store.journal import JOURNAL, read_identity


def new_run_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


def require_unused(folder: Path) -> None:
    """Refuses early what the journal would refuse only after a cluster had been started."""
    if os.path.lexists(folder / JOURNAL):
        raise InputError(f"{folder} already holds a run; choose another --out, or finish it with `farm resume`")
    existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"cannot start a run in {folder}: {existing} is not a folder that can be written")


def find_run(reference: str, runs_dir: Path) -> Path:
    path = Path(reference)
    for folder in (path, runs_dir / path, path.parent if path.name == JOURNAL else path):
        if os.path.lexists(folder / JOURNAL):
            return folder
    found = ((read_identity(journal.parent), journal.parent) for journal in runs_dir.glob(f"*/{JOURNAL}"))
    runs = sorted((identity[1], identity[0], folder) for identity, folder in found if identity)
    for _, run_id, folder in reversed(runs):
        if reference in ("latest", run_id):
            return folder
    if reference == "latest":
        raise InputError(f"no run in {runs_dir} yet; name a run folder, or the runs folder with --runs-dir")
    raise InputError(f"'{reference}' is neither a run folder nor the id of a run in {runs_dir}")
