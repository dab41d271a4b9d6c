"""Loads a library's kernel once before a run starts, so that a missing file, symbol or dependency is one message.

A library may crash as it loads, or start a GPU's driver, so that happens in a process of its own, which runs this file.
"""

import importlib
import subprocess
import sys
from functools import cache

from farm.kernels.spec import KernelSpec

_TIMEOUT_S = 120
_REFUSAL = "farm cannot use it: "


def why_unusable(spec: KernelSpec, *, runs_here: bool) -> str | None:
    """Return why the kernel would not load. A library for other machines is only searched for the symbol."""
    if runs_here:
        return _why_it_does_not_load(spec.model_dump_json(exclude={"files", "takes"}))
    content, symbol_part = spec.files.get(spec.library or ""), spec.function or "cblas_"
    is_lacking = content is not None and symbol_part.encode() not in content
    return f"{spec.library} has no symbol {symbol_part}" if is_lacking else None


@cache
def _why_it_does_not_load(spec_json: str) -> str | None:
    command = [sys.executable, "-P", "-m", __name__, spec_json]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S, check=False
        )
    except subprocess.TimeoutExpired:
        return f"its library did not load in {_TIMEOUT_S} s"
    if done.returncode == 1 and _REFUSAL in done.stderr:
        return done.stderr.rpartition(_REFUSAL)[2].strip()
    last_words = "".join(f": {line}" for line in done.stderr.splitlines()[-1:])
    return f"its library ended the process that loaded it (status {done.returncode}){last_words}" * bool(
        done.returncode
    )


def _main(spec_json: str) -> None:
    from farm.kernels.kinds import kind_of

    spec = KernelSpec.model_validate_json(spec_json)
    try:
        try:
            kind_of(spec).load(spec, on_gpu=False)
        except OSError:  # it may need a runtime that comes with torch, which every child has loaded
            importlib.import_module("torch")
            kind_of(spec).load(spec, on_gpu=False)
    except (OSError, LookupError) as error:
        sys.exit(f"{_REFUSAL}{error}")


if __name__ == "__main__":
    _main(sys.argv[1])
