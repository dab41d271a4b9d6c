"""Measures report.html for a large run: writing it, beside results.csv, and using it in Chromium.

python -m benchmarks.report_page [--results 100000]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from farm.report.html import render_run
from farm.report.table import render_csv
from tests.support.pages import large_run

_SEARCH = "(box => (box.value = {!r}, box.dispatchEvent(new Event('input', {{bubbles: true}}))))(filters.elements.q)"
ACTIONS = {
    "searching for three words": _SEARCH.format("f32 case-77 10"),
    "searching for a title": _SEARCH.format("case-777: f32 NN 778x10x50"),
    "clearing the search": "document.getElementById('clear').click()",
    "sorting by time": "document.querySelector('th.time_s button').click()",
    "sorting by name": "document.querySelector('th.name button').click()",
    "turning the page": "document.getElementById('next').click()",
}


def rendered(name, render, summary):
    started_s = time.process_time()
    text = render(summary)
    print(f"{'writing ' + name:<28}{time.process_time() - started_s:6.2f} s of CPU, {len(text) / 1e6:.1f} MB")
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=100_000)
    summary = large_run(parser.parse_args().results)
    rendered("results.csv", render_csv, summary)
    html = rendered("report.html", render_run, summary)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        (path := Path(folder, "report.html")).write_text(html, encoding="utf-8")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        # The CPU time of the page's own thread does not depend on how busy the machine is.
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def used_s():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(one["value"] for one in metrics if one["name"] == "ThreadTime")

        def measure(name, action, argument):
            before_s = used_s()
            action(argument)
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
            print(f"{name:<28}{used_s() - before_s:6.2f} s of CPU")

        (empty := Path(folder, "empty.html")).write_text("")
        page.goto(empty.as_uri())  # files get a process of their own, whose clock starts anew
        measure("opening the page", page.goto, path.as_uri())
        for name, script in ACTIONS.items():
            measure(name, page.evaluate, script)


if __name__ == "__main__":
    main()
