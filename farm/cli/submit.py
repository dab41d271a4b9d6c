"""`farm submit` turns its flags into a `Request`, and hands that to `RunLauncher`, which runs the suites."""

import sys
from typing import Any

import click

from farm.base.errors import ExitCode
from farm.cli.finish import finish, flags_given, launch_options, launcher_from
from farm.cli.notifying import StartsARun
from farm.cli.run_options import baseline_options, hunt_options, run_options

_WITHOUT_A_FAILURE = {
    ExitCode.PASSED: "",
    ExitCode.FAILED: " to run again; it failed because of a regression or a slow device: see `farm show`",
}


@click.command(cls=StartsARun)
@run_options
@click.option(
    "--rerun-failed",
    metavar="RUN",
    help="Instead of --suite, run the cases that failed in RUN. Its flags apply unless you give them again.",
)
@hunt_options
@baseline_options
@launch_options
@click.option("--dry-run", is_flag=True, help="Show the plan and run nothing.")
def submit(rerun_failed: str | None, dry_run: bool, **options: Any) -> None:
    """Run suites: check every case, time those that pass, and write a run folder."""
    if options["suites"] and rerun_failed is not None:
        raise click.UsageError("give --suite or --rerun-failed, but not both")
    if not options["suites"] and rerun_failed is None and not options["hunt"]:
        raise click.UsageError("give --suite (`farm suites` lists the built-in ones), --hunt or --rerun-failed")

    from farm.pool.head_start import head_start

    # This comes before the imports, which it overlaps too.
    if rerun_failed is None and not (dry_run or options["simulate"] or options["build"]):
        early = head_start(options["address"], options["archs"], options["kernels"], options["workers"])
        click.get_current_context().with_resource(early)

    from farm.launch.launcher import preview
    from farm.launch.lookup import head_that_has, local_run, way_back
    from farm.record.request import Request
    from farm.report.console import plain_console
    from farm.report.preview import print_plan
    from farm.run.submission import failures_again

    launcher = launcher_from(options)
    if rerun_failed is None:
        request, inputs = Request.of(**options), None
    else:
        changes = flags_given(options) | {"runs_dir": options["runs_dir"]}
        if url := head_that_has(rerun_failed, options["address"]):
            changes |= {} if options["simulate"] else {"address": url}
        again = failures_again(local_run(rerun_failed, options["runs_dir"], options["address"]), changes)
        if not isinstance(again, tuple):
            remark = _WITHOUT_A_FAILURE.get(again.exit_code, ", but is incomplete: see `farm resume`")
            if again.hunt and again.hunt.failed:
                remark = " among its suites; to run what its hunt found, give its found.yaml to --suite"
            click.echo(f"Run {again.run_id} has no failure{remark}.")
            sys.exit(again.exit_code)
        request, inputs = again
        request = request.model_copy(update={"address": changes.get("address") or way_back(request.address)})
    if dry_run:
        print_plan(*preview(request, inputs, launcher.console), plain_console())
    else:
        finish(launcher.start(request, inputs))
