"""Makes the address of a run's report on the server that FARM_REPORT_URL names, which shows the runs folder."""

import os
from contextlib import suppress
from urllib.parse import quote, urlsplit

from farm.base.text import one_line

REPORT_URL = "FARM_REPORT_URL"


def reports_url() -> str:
    """Return the address of the server, or nothing if none is set. A login is left out, since the link is shared."""
    with suppress(ValueError):
        parts = urlsplit(one_line(os.environ.get(REPORT_URL, ""), limit=1000))
        if parts.scheme in ("http", "https"):
            return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return ""


def report_url(run_id: str) -> str:
    return (server := reports_url()) and f"{server}/{quote(run_id)}/report.html"
