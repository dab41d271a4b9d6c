"""Defines a request, which holds the flags of `farm submit` as the user gave them, in seconds and MiB."""

import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from farm.base import defaults
from farm.base.errors import InputError
from farm.base.frozen import Frozen, complaint_text
from farm.base.text import require_utf8
from farm.gemm.features import parse_takes
from farm.gemm.hints import NO_HINTS, Hints
from farm.record.fleet import Device
from farm.record.settings import CheckSettings, FullReference, Settings, TimingSettings

RERUN_SUITE = "rerun-failed"


class Request(Frozen):
    suites: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    set: tuple[str, ...] = ()
    tag: str | None = Field(default=None, min_length=1, max_length=200)
    archs: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    build: tuple[str, ...] = ()
    takes: Annotated[tuple[str, ...], BeforeValidator(parse_takes)] = ()
    address: str | None = None
    simulate: bool = False
    workers: int | None = Field(default=None, ge=1)
    wait_for_nodes: float = Field(default=0.0, ge=0)
    out: Path | None = None
    runs_dir: Path = Path(defaults.RUNS_DIR)
    timeout: float | None = Field(default=None, gt=0)
    seed: int = defaults.SEED
    max_elements_to_check: int = Field(default=defaults.MAX_ELEMENTS_TO_CHECK, ge=0)
    repeat: int = Field(default=defaults.REPEAT, ge=0)
    full_reference: FullReference = "auto"
    guard_pages: bool = False
    no_trace: bool = False
    no_timing: bool = False
    samples: int | None = Field(default=None, ge=1)
    time_budget: float = Field(default=defaults.TIME_BUDGET_S, gt=0)
    rotating: int | None = Field(default=None, ge=0)
    graph: bool = False
    counters: bool = False
    known_bugs: tuple[str, ...] = ()
    max_failures: int | None = Field(default=None, ge=1)
    blame_budget: int = Field(default=defaults.BLAME_BUDGET, ge=0)
    exclude_device: tuple[str, ...] = ()
    node_timeout: float = Field(default=defaults.NODE_TIMEOUT_S, gt=0)
    pts: bool = False
    enforce_floors: bool = False
    strict: bool = False
    baseline: str | None = None
    threshold: float = Field(default=defaults.THRESHOLD_PERCENT, ge=0, allow_inf_nan=False)
    budget: float | None = Field(default=None, gt=0)
    explain_budget: float = Field(default=defaults.EXPLAIN_BUDGET_S, ge=0, allow_inf_nan=False)
    hunt: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    hunt_seed: int | None = None  # a plan's request has one if it hunts
    # The remaining fields are for `farm qualify`.
    qualify: bool = False
    node: tuple[str, ...] = ()
    soak: float = Field(default=0.0, ge=0)
    slower_than: float = Field(default=defaults.SLOWER_THAN_PERCENT, ge=0)

    @classmethod
    def of(cls, **flags: Any) -> Self:
        """Build a request from a user's flags, and raise InputError if one of them is wrong."""
        try:
            return cls(**flags)
        except ValueError as error:
            raise InputError(complaint_text(error)) from None

    @field_validator("*", mode="before")
    @classmethod
    def _can_be_recorded(cls, value: Any, info: ValidationInfo) -> Any:
        if info.field_name != "out":  # the journal does not record `out`, so it need not be UTF-8
            require_utf8(value)
        return value

    @field_validator("known_bugs", "exclude_device", "node", "include_dirs", "filter", "build", "set", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        if isinstance(value, dict):  # as in `farm.submit(set={"dtype": "bf16"})`
            return tuple(f"{name}={one}" for name, one in value.items())
        return tuple(map(os.fspath, [value] if isinstance(value, str | os.PathLike) else value))

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.suites or self.hunt):
            raise ValueError("give a suite, a time to hunt for, or both")
        if self.hunt_seed is not None and not self.hunt:
            raise ValueError("--hunt-seed needs --hunt")
        if self.baseline and self.compares_builds:
            raise ValueError("later builds are compared with the first, so --baseline cannot go with several --build")
        if self.counters and self.no_timing:
            raise ValueError("--counters counts timed cases, so it cannot go with --no-timing")
        return self

    @property
    def compares_builds(self) -> bool:
        return len({argument.partition(":")[0] for argument in self.build}) > 1

    @property
    def is_partial(self) -> bool:
        """Return whether the request deliberately runs only some of its suites' cases."""
        return bool(self.filter or self.budget or self.suites == (RERUN_SUITE,))

    def excludes(self, device: Device) -> bool:
        return any(map(device.is_named_by, self.exclude_device))

    def hints_for(self, hints: Hints) -> Hints:
        """Return the hints for a device to act on. A flag overrides a file, and a floor applies only on request."""
        if hints is NO_HINTS:
            return hints
        overruled = ["rotating_mib"] * (self.rotating is not None or self.simulate)
        overruled += ["floor_tflops"] * (not self.enforce_floors)
        return hints.model_copy(update=dict.fromkeys(overruled))

    def settings(self) -> Settings:
        usual_mib = defaults.SIMULATED_ROTATING_MIB if self.simulate else defaults.ROTATING_MIB
        rotating_mib = usual_mib if self.rotating is None else self.rotating
        timing = TimingSettings(
            samples=self.samples,
            rotating_mib=rotating_mib,
            budget_s=self.time_budget,
            graph=self.graph,
            counters=self.counters,
        )
        return Settings(
            checks=CheckSettings(**self.model_dump(include=set(CheckSettings.model_fields))),
            trace=not self.no_trace,
            timing=None if self.no_timing else timing,
            timeout_s=self.timeout,
            compares_builds=self.compares_builds,
        )
