"""The report server: the shipped configuration under a real nginx, and its index of nights in a real browser."""

from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from farm.record.attempt import Verdict as V
from farm.report.files import write_reports
from tests.deploy.servers import report_server
from tests.report.html.conftest import browser  # noqa: F401
from tests.support.pages import MARKUP
from tests.support.records import summary_of


@pytest.fixture
def runs(tmp_path):
    (folder := tmp_path / "runs").mkdir()
    return folder


@pytest.fixture
def url(tmp_path, runs):
    with report_server(tmp_path, runs) as url:
        yield url


def status_of(url, **options):
    try:
        return urlopen(Request(url, **options)).status
    except HTTPError as error:
        return error.code


def test_it_serves_the_runs_and_nothing_else_and_changes_nothing(url, runs, tmp_path):
    write_reports(summary_of(V.PASSED), runs / "night")
    (runs / ".accepted").mkdir()
    (runs / ".accepted/note").touch()
    (tmp_path / "outside").touch()
    (runs / "night/link").symlink_to(tmp_path / "outside")
    assert urlopen(f"{url}/night/report.html").read() == (runs / "night/report.html").read_bytes()
    assert urlopen(f"{url}/night/junit.xml").headers["Content-Type"] == "text/plain; charset=utf-8"
    assert [status_of(f"{url}/{path}") for path in (".accepted/note", "night/link", "nginx.conf")] == [404, 403, 404]
    assert {status_of(f"{url}/night/report.html", method=method) for method in ("PUT", "POST", "DELETE")} == {405}


@pytest.mark.slow
@pytest.mark.xdist_group("browser")
def test_the_index_lists_the_nights_newest_first_and_each_opens_its_report(url, runs, browser):  # noqa: F811
    page = browser.new_page()
    page.goto(url)
    page.get_by_text("No runs yet.").wait_for()

    for day in range(100):
        (runs / f"2025-{day:03}").mkdir()
    write_reports(summary_of(*[V.PASSED] * 200), runs / "20260101-green")  # its summary is read only in part
    write_reports(summary_of(V.PASSED, V.MISMATCH).model_copy(update={"suites": (MARKUP,)}), runs / "20260102-red")
    (runs / "20260103-damaged").mkdir()
    (runs / "20260103-damaged/summary.json").write_text("{")
    (runs / "20260104 #going").mkdir()
    (runs / ".claims").mkdir()
    page.goto(url, wait_until="networkidle")
    rows = [row.locator("td").all_inner_texts() for row in page.locator("tbody tr").all()[:4]]
    assert [(row[0], row[2], row[3], row[5]) for row in rows] == [
        ("20260104 #going", "running, or cut short", "", ""),
        ("20260103-damaged", "unreadable", "", ""),
        ("20260102-red", "failed", MARKUP, "1 passed, 1 mismatch"),
        ("20260101-green", "passed", "nightly", "200 passed"),
    ]
    assert page.locator("tbody tr").count() == 100
    page.get_by_role("button", name="Older runs").click()
    assert page.locator("tbody tr").count() == 104
    page.get_by_role("link", name="20260102-red").click()
    assert page.locator("h1").inner_text() == "FAILED"
    page.close()
