"""This module parses the URL of a Ray head's dashboard, which serves the Jobs API, and finds its credentials.

`farm.remote` connects with them. Other packages use `is_url` to tell such an address from a plain Ray address.
"""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from farm.base.defaults import LOCAL
from farm.base.errors import InputError


def address_in_force(address: str | None) -> str:
    given = (address, os.environ.get("FARM_ADDRESS"), os.environ.get("RAY_ADDRESS"))
    return next(filter(None, given), "").strip() or LOCAL


def is_url(address: str) -> bool:
    return address.lower().startswith(("http://", "https://"))


@dataclass(frozen=True)
class JobsAddress:
    url: str  # has the login removed, so that no record or message can leak it
    login: tuple[str, str] | None = field(default=None, repr=False)  # user and password for a proxy in front of Ray


def parse_url(address: str) -> JobsAddress:
    try:
        parts = urlsplit(address)
        # A '/' in a password would put the rest of it in the path.
        if not parts.hostname or parts.port == 0 or parts.query or "@" in parts.path + parts.fragment:
            raise ValueError
    except ValueError:
        raise InputError(
            "the Ray address must be a URL such as http://head:8265, with no query; percent-encode any password in it"
        ) from None
    # The fragment is dropped: in an address copied from a browser, it only names a page of the dashboard.
    url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return JobsAddress(url, (unquote(parts.username), unquote(parts.password or "")) if parts.username else None)


def find_token() -> tuple[str, str] | None:
    """Return the cluster's token and the name of its source, or None. Look where Ray's own tools look."""
    source, named_file = "RAY_AUTH_TOKEN", os.environ.get("RAY_AUTH_TOKEN_PATH")
    if not (token := os.environ.get(source, "").strip()):
        path = Path(named_file or "~/.ray/auth_token").expanduser()
        try:
            source, token = str(path), path.read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            if named_file:
                raise InputError(f"cannot read RAY_AUTH_TOKEN_PATH, {path}: {error.strerror}") from error
            return None
    if not re.fullmatch(r"[ -~]+", token):
        raise InputError(f"{source} does not hold a token, which is one line of ASCII")
    return token, source
