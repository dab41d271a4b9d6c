"""What a file says about a case beyond the GEMM itself. None of it is part of the case's id."""

from pydantic import Field

from farm.model.base import Frozen


class Hints(Frozen):
    calls: int | None = Field(default=None, ge=0)  # how often a logged workload made this call
    # For timing, and honoured as far as the time budget goes:
    iters: int | None = Field(default=None, ge=1)
    cold_iters: int | None = Field(default=None, ge=0)
    rotating_mib: int | None = Field(default=None, ge=0, le=2**20)
    floor_tflops: float | None = Field(default=None, gt=0, allow_inf_nan=False)  # for --enforce-floors


NO_HINTS = Hints()
