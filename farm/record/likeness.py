"""Records the conditions under which a case was timed, so that comparisons and history never mix conditions."""

from typing import NamedTuple


class Likeness(NamedTuple):
    """Two timings of one case and kernel are comparable only if these are equal."""

    model: str
    compute_units: int
    simulated: bool
    rotating_mib: int
    samples: int | None
    budget_s: float
    queued_ahead: bool = False  # farm 0.1 did not, so its time for a short case on a GPU may be the host's

    def differences(self, other: "Likeness") -> str:
        names = (
            "device model",
            "compute units",
            "simulated",
            "--rotating",
            "--samples",
            "--time-budget",
            "short launches queued ahead",
        )
        pairs = zip(
            names, *(["unset" if value is None else value for value in side] for side in (self, other)), strict=True
        )
        return "; ".join(f"{name}: {a} against {b}" for name, a, b in pairs if a != b)
