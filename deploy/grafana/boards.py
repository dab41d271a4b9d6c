"""Defines what farm's three Grafana dashboards show. `python -m deploy.generate` writes them to dashboards/."""

from deploy.grafana.panels import (
    ONE_IS_GOOD,
    PLAIN,
    ZERO_IS_GOOD,
    Column,
    Steps,
    bars,
    choice,
    dashboard_json,
    number,
    reports,
    rows,
    timeline,
    trend,
)

_CHOSEN = 'suite=~"$suite", arch=~"$arch", kernel=~"$kernel"'
NIGHTLY = f'job="$job", {_CHOSEN}'
SUCCESS = f'job="${{job}}_success", {_CHOSEN}'
RUNNING = f'job=~"${{job}}(_qualify)?_progress", {_CHOSEN}'
OF_DTYPE = f'{NIGHTLY}, dtype=~"$dtype"'
OF_CASE = f'{OF_DTYPE}, name=~"$name"'
DEVICES = f'job=~"${{job}}(_qualify)?", {_CHOSEN}, host=~"$host"'
QUALIFIED = f'job="${{job}}_qualify", {_CHOSEN}'

GROUP, GROUP_LEGEND = "suite, arch, kernel", "{{suite}} {{arch}} {{kernel}}"
CASE, CASE_LEGEND = "arch, kernel, name, shape, case_id", "{{arch}} {{kernel}} {{name}} {{shape}}"
DTYPE, DTYPE_LEGEND = f"{GROUP}, dtype", GROUP_LEGEND + " {{dtype}}"
FAILED = f'sum by ({GROUP}) (farm_cases{{{NIGHTLY}, verdict=~"mismatch|crashed|timeout|error|slow"}})'
AGE = f"time() - farm_last_completion_timestamp_seconds{{{NIGHTLY}}}"
STALE_S = 28 * 3600
WITHIN_A_DAY = ((0, "green"), (STALE_S, "red"))
# This has a series while the newest run of a suite has no result, as for the alert FarmRunLost. A loss has no arch.
_LOSS = 'max by (suite) (farm_lost_run_timestamp_seconds{job="$job", suite=~"$suite"})'
LOST = f'({_LOSS} unless {_LOSS} <= max by (suite) (farm_last_completion_timestamp_seconds{{job="$job"}}))'
REPORTS = f"farm_report_timestamp_seconds{{{NIGHTLY}}}"


def _choices() -> list[object]:
    # While the very first run is going on, the progress metrics are the only ones that exist.
    held = '{__name__=~"farm_cases_planned|farm_progress_cases_planned", job=~"${job}(_qualify)?(_progress)?"}'
    return [choice(label, held) for label in ("suite", "arch", "kernel")]


def _cases(verdict: str) -> str:
    return f'farm_cases{{{NIGHTLY}, verdict="{verdict}"}}'


def fleet() -> str:
    def count(title: str, expression: str, steps: Steps, empty: str = "no result") -> object:
        # The counts of the night before must not pass for those of a run that was lost.
        return number(title, f"sum({expression}) unless on () {LOST}", steps=steps, empty=empty)

    success = f"farm_run_success{{{NIGHTLY}}}"
    green = f"0 * {success} and on (suite) {LOST} or 0 * ({AGE} > {STALE_S}) or {success}"
    grid = [
        Column("green", green, "bool_yes_no", ONE_IS_GOOD),
        Column("planned", f"farm_cases_planned{{{NIGHTLY}}}"),
        Column("passed", _cases("passed")),
        Column("failed", FAILED, steps=ZERO_IS_GOOD),
        Column("findings", f"farm_findings{{{NIGHTLY}}}", steps=ZERO_IS_GOOD),
        Column("not run", _cases("not_run"), steps=ZERO_IS_GOOD),
        Column("known", _cases("known")),
        Column("unsupported", _cases("unsupported")),
        Column("ended", AGE, "dtdurations", WITHIN_A_DAY),
        Column("last green", f"time() - farm_last_success_timestamp_seconds{{{SUCCESS}}}", "dtdurations"),
    ]
    done, planned = (
        f"sum by (job, {GROUP}) (farm_progress_cases_{what}{{{RUNNING}}})" for what in ("finished", "planned")
    )
    # Each suite of a run carries the same tally of its hunt.
    hunted = f"max by (arch, kernel, verdict) (farm_hunt_cases{{{NIGHTLY}}})"
    tally = [
        Column(
            word, f'farm_hunt_cases{{{NIGHTLY}, verdict="{word}"}}', steps=ZERO_IS_GOOD if word == "failed" else PLAIN
        )
        for word in ("passed", "failed", "known", "unsupported")
    ]
    explained = Column("failures", f"farm_finding_cases{{{NIGHTLY}}}", steps=ZERO_IS_GOOD)
    closest = f"sort_desc(topk(10, max by ({CASE}) (farm_case_allowance_used_ratio{{{NIGHTLY}}})))"
    close = ((0, "blue"), (0.8, "orange"))
    versions = "arch, model, torch, rocm, hipblaslt, rocblas, cuda, cublas, farm"
    panels = [
        number("All green", f"min({green} or 0 * {LOST})", "bool_yes_no", ONE_IS_GOOD),
        count("Failed", FAILED, ZERO_IS_GOOD),
        count("Not run", _cases("not_run"), ZERO_IS_GOOD),
        count("Regressions", f"farm_regressions{{{NIGHTLY}}}", ZERO_IS_GOOD, "not compared"),
        count("Passed", _cases("passed"), PLAIN),
        number("Oldest result", f"max({AGE})", "s", WITHIN_A_DAY),
        reports("Reports", REPORTS),
        rows("The last run", GROUP, grid),
        timeline("Night by night", f"min by ({GROUP}) ({green})", GROUP_LEGEND, "red", "green"),
        rows("Findings of the last run", "finding, arch, kernel, smallest, trigger, cause", [explained], "no finding"),
        rows("The last hunt", "arch, kernel", tally, "no hunt", span=12),
        bars("The closest passes, by their share of the allowed error", closest, CASE_LEGEND, close, "no pass"),
        rows("Failing cases", f"verdict, {CASE}", [Column("", f"farm_case_failed{{{NIGHTLY}}}")], "none failed"),
        bars("Running now", f"{done} / ({planned} > 0)", GROUP_LEGEND, ((0, "blue"),), "nothing is running"),
        trend("Findings", f"max by ({GROUP}) (farm_findings{{{NIGHTLY}}})", GROUP_LEGEND),
        trend("Hunted cases", hunted, "{{arch}} {{kernel}} {{verdict}}"),
        trend("Failed cases", FAILED, GROUP_LEGEND),
        trend("Cases that ran without fallback", f"max by ({GROUP}) (farm_cases_covered{{{NIGHTLY}}})", GROUP_LEGEND),
        trend("Duration", f"max by (suite) (farm_run_duration_seconds{{{NIGHTLY}}})", "{{suite}}", "s"),
        rows("Versions", versions, [Column("", f"farm_run_info{{{NIGHTLY}}}")]),
    ]
    return dashboard_json("farm-fleet", "farm: fleet overview", "now-14d", _choices(), panels)


def performance() -> str:
    def by_dtype(title: str, metric: str, unit: str) -> object:
        return trend(title, f"max by ({DTYPE}) ({metric}{{{OF_DTYPE}}})", DTYPE_LEGEND, unit)

    def by_case(title: str, metric: str, unit: str) -> object:
        # The cases are ranked once, over the whole range, so that a line does not vanish on the night that it falls.
        top = f"topk(15, max by ({CASE}) (max_over_time({metric}{{{OF_CASE}}}[$__range] @ end())))"
        expression = f"max by ({CASE}) ({metric}{{{OF_CASE}}}) and {top}"
        return trend(f"{title}: the highest 15 of the selected cases", expression, CASE_LEGEND, unit)

    cases = [
        Column("time", f"farm_case_time_seconds{{{OF_CASE}}}", "s"),
        Column("throughput", f"farm_case_flops_per_second{{{OF_CASE}}}", "flops"),
        Column("traffic", f"farm_case_bytes_per_second{{{OF_CASE}}}", "Bps"),
        Column("of the roofline", f"farm_case_roofline_ratio{{{OF_CASE}}}", "percentunit"),
        Column("error / bound", f"farm_case_error_over_bound_ratio{{{OF_CASE}}}", "percentunit"),
    ]
    regressed = f"farm_case_regressed{{{OF_CASE}}}"
    changes = f'sum by (change) (farm_changes{{{NIGHTLY}, change!="same"}})'
    against_baseline = f"max by ({GROUP}) (farm_time_over_baseline_ratio{{{NIGHTLY}}})"
    panels = [
        by_dtype("Mean throughput (geometric)", "farm_mean_flops_per_second", "flops"),
        by_dtype("Best throughput", "farm_best_flops_per_second", "flops"),
        trend("Time relative to the baseline (above 100% is slower)", against_baseline, GROUP_LEGEND, "percentunit"),
        trend("Cases that changed since the baseline", changes, "{{change}}"),
        rows("Regressions", f"change, {CASE}", [Column("", regressed)], "no regression, or no baseline"),
        by_case("Throughput", "farm_case_flops_per_second", "flops"),
        by_case("Traffic", "farm_case_bytes_per_second", "Bps"),
        by_dtype(
            "Largest error of a passing case, as a share of its bound",
            "farm_worst_error_over_bound_ratio",
            "percentunit",
        ),
        trend(
            "Cases without metrics of their own",
            f"max by ({GROUP}) (farm_cases_without_series{{{NIGHTLY}}})",
            GROUP_LEGEND,
        ),
        rows("Cases of the last run", CASE, cases),
        reports("Reports", REPORTS),
    ]
    variables = [
        *_choices(),
        choice("dtype", f"farm_worst_error_over_bound_ratio{{{NIGHTLY}}}"),
        choice("name", f"farm_case_time_seconds{{{OF_DTYPE}}}"),
    ]
    return dashboard_json("farm-performance", "farm: performance trends", "now-30d", variables, panels)


def devices() -> str:
    def by_device(title: str, metric: str, unit: str) -> object:
        return trend(title, f"max by (device) ({metric}{{{DEVICES}}})", "{{device}}", unit, span=8)

    healthy = f"min by (device, arch, model) (farm_device_healthy{{{DEVICES}}})"
    speed = f"min by (device, arch, model) (farm_device_speed_over_peers_ratio{{{DEVICES}}})"
    qualified = f"time() - min(farm_last_completion_timestamp_seconds{{{QUALIFIED}}})"
    grid = [
        Column("healthy", healthy, "bool_yes_no", ONE_IS_GOOD),
        Column("cases", f"farm_device_cases{{{DEVICES}}}"),
        Column("failures blamed on it", f"farm_device_cases_blamed{{{DEVICES}}}", steps=ZERO_IS_GOOD),
        Column("speed relative to peers", speed, "percentunit"),
    ]
    slow = ((0, "red"), (1 / 1.2, "yellow"), (0.95, "green"))
    not_good = f'count(count by (device) (farm_device_qualification{{{DEVICES}, verdict!="good"}}))'
    not_vouched = f"{not_good} or 0 * count(farm_device_qualification{{{DEVICES}}})"
    panels = [
        number("Devices", f"count(count by (device) (farm_device_cases{{{DEVICES}}}))"),
        number("Bad", f"sum(1 - {healthy})", steps=ZERO_IS_GOOD),
        number("Did not qualify", not_vouched, steps=ZERO_IS_GOOD, empty="no qualify"),
        number("Slowest, relative to peers", f"min({speed})", "percentunit", slow, "no qualify"),
        number("Hottest", f"max(farm_device_temperature_celsius{{{DEVICES}}})", "celsius", PLAIN, "not reported"),
        number("Since the last qualify", qualified, "s", ((0, "green"), (8 * 86400, "red")), "no qualify"),
        rows("Devices", "device, arch, model", grid),
        bars("The slowest against their peers", f"sort(bottomk(10, {speed}))", "{{device}}", slow, "no qualify", 1.2),
        trend("Devices qualified", f"max by (arch) (farm_devices{{{QUALIFIED}}})", "{{arch}}"),
        timeline("Health", healthy, "{{device}}", "bad", "healthy"),
        trend("Speed relative to peers", speed, "{{device}}", "percentunit", span=24),
        by_device("Clock", "farm_device_clock_hertz", "hertz"),
        by_device("Power", "farm_device_power_watts", "watt"),
        by_device("Temperature", "farm_device_temperature_celsius", "celsius"),
        reports("Reports of farm qualify", f"farm_report_timestamp_seconds{{{QUALIFIED}}}"),
    ]
    hosts = choice("host", f'farm_device_cases{{job=~"${{job}}(_qualify)?", {_CHOSEN}}}')
    return dashboard_json("farm-devices", "farm: device health", "now-30d", [*_choices(), hosts], panels)


DASHBOARDS = {"farm-fleet.json": fleet, "farm-performance.json": performance, "farm-devices.json": devices}
