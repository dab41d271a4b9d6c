"""Prepares the page's section on devices: a card for each setup, a row for each device, and the libraries loaded."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from farm.base.text import count_of, duration_text, one_line, size_text
from farm.record.fleet import Device
from farm.report import wording
from farm.report.comparison import Table
from farm.results.summary.types import Result, Summary


@dataclass(frozen=True)
class Setup:
    """Devices share a setup if their model, versions and switches are equal."""

    head: Device  # one of them
    hardware: dict[str, str]
    settings: dict[str, str]  # its versions and switches
    differing: dict[str, str]  # those of them for which another setup of the same arch has another value


def setups(summary: Summary) -> Iterator[Setup]:
    kinds: dict[str, list[Device]] = defaultdict(list)
    for device in summary.devices:
        kinds[device.model_dump_json(exclude={"id", "host", "uuid", "memory_bytes"})].append(device)
    place_of = {device.id: place for place, alike in enumerate(kinds.values()) for device in alike}
    timed: list[list[Result]] = [[] for _ in kinds]
    for result in summary.results if len(kinds) > 1 else ():
        if result.device and result.tflops and result.covers_its_path:
            timed[place_of[result.device]].append(result)
    heads = [alike[0] for alike in kinds.values()]
    for head, alike, own in zip(heads, kinds.values(), timed, strict=True):
        hardware = {
            "devices": one_line(f"{len(alike):,} in {', '.join(sorted({device.host for device in alike}))}", 100),
            "compute units": str(head.compute_units),
            "memory": size_text(head.memory_bytes),
            **({} if own is timed[0] else _relative_speeds(own, timed[0])),
        }
        settings = head.versions | head.switches
        peers = [other.versions | other.switches for other in heads if other.arch == head.arch]
        names = (name for peer in peers for name in peer if len({other.get(name) for other in peers}) > 1)
        yield Setup(head, hardware, settings, {name: settings.get(name, "unset") for name in names})


def _relative_speeds(results: list[Result], first: list[Result]) -> dict[str, str]:
    """Compare a setup with the first. A speed belongs to a kernel as much as to a device, so each names its kernel."""
    theirs = {(result.case_id, result.kernel): result.tflops for result in first}
    ratios: dict[str, list[float]] = defaultdict(list)
    for one in results:
        if other := theirs.get((one.case_id, one.kernel)):
            ratios[one.kernel].append((one.tflops or 0) / other)
    return {
        f"speed of {kernel}": f"{geometric_mean(own):.2f}x that on the first setup, over {count_of(len(own), 'case')}"
        for kernel, own in ratios.items()
    }


def libraries(summary: Summary) -> Table:
    rows = [(one.path, path.arch, path.kernel, one.id) for path in summary.paths for one in path.libraries]
    return Table("Libraries loaded", ("file", "arch", "kernel", "id"), rows)


def each_device(summary: Summary) -> Table:
    if summary.qualification:
        return Table("Qualification", wording.QUALIFICATION_HEADER, wording.qualification_rows(summary))
    ran: dict[str | None, list[Result]] = defaultdict(list)
    for result in summary.results:
        if result.verdict.has_run:
            ran[result.device].append(result)
    failed = Counter(result.device for result in summary.failures)
    culprits = {group.culprit for group in summary.failure_groups}
    rows = [
        (
            *(device.id, device.arch, len(ran[device.id]), failed[device.id]),
            duration_text(sum(result.duration_s for result in ran[device.id])),
            "yes" if {device.id, device.host} & culprits else "no",
        )
        for device in summary.devices
    ]
    header = ("device", "arch", "results", "failed on it", "busy for", "found at fault")
    return Table("Each device", header, sorted(rows, key=lambda row: row[-1] == "no"))
