"""report.html: a run or a comparison as one page that needs no network."""

from farm.report.html.page import prepare, render_comparison, render_run

__all__ = ["prepare", "render_comparison", "render_run"]
