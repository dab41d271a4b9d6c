import shutil
import sys
from types import SimpleNamespace

import pytest

from farm.base.errors import InputError
from farm.gemm.case import Case
from farm.kernels.capability import why_unsupported
from farm.kernels.kinds import build_to_start, find_kernels, kind_of
from farm.kernels.spec import Build, KernelSpec


@pytest.mark.parametrize("argument", ["project/travelling.py:run", "project.travelling:run"])
def test_a_kernel_travels_with_the_files_that_it_imports(write, tmp_path, monkeypatch, argument):
    helper = "tiles" if argument.endswith(".py:run") else "project.tiles"
    write("project/travelling.py", f"import json\nfrom {helper}.size import TILE\ndef run(log): log.append(TILE)\n")
    write("project/tiles/size.py", "from .base import BASE\nTILE = 2 * BASE\n")
    write("project/tiles/base.py", "BASE = 32\n")
    write("project/unrelated.py", "")
    (spec,) = find_kernels([argument], runs_here=False)
    assert len(spec.files) == 3
    assert spec.name.endswith("travelling:run")
    assert "/" not in spec.name

    shutil.rmtree("project")  # as on another machine
    monkeypatch.setattr(sys, "path", sys.path.copy())
    log, gemm = [], SimpleNamespace(case=Case(m=1, n=1, k=1))
    kind_of(spec).load(spec, on_gpu=False, scratch_folder=tmp_path)(gemm, None).launch(log)
    assert log == [64]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("torhc", "did you mean 'torch'"),
        ("absent.py:run", "absent.py: No such file"),
        ("k.py:rnu", "defines no 'rnu'; did you mean 'run'"),
        ("broken.py:run", "broken.py:2: invalid syntax"),
        ("no_such_module:run", "no module named 'no_such_module'"),
    ],
)
def test_a_bad_kernel_is_refused_before_anything_starts(write, argument, message):
    write("k.py", "def run(gemm): ...\n")
    write("broken.py", "\ndef (\n")
    with pytest.raises(InputError, match=message):
        find_kernels([argument], runs_here=True)


def test_two_kernels_may_not_share_a_name(write):
    arguments = [write(f"{folder}/k.py", "def run(gemm): ...") + ":run" for folder in "ab"]
    with pytest.raises(InputError, match="both named k:run"):
        find_kernels(arguments, runs_here=True)


def test_a_second_build_of_a_built_in_path_is_still_that_path():
    (plain,) = find_kernels(["rocblas"], runs_here=True)
    other = plain.under(Build(name="7.2", environment={"ROCBLAS_LAYER": "2"}))
    assert (other.name, other.bare_name, kind_of(other)) == ("rocblas@7.2", "rocblas", kind_of(plain))
    assert build_to_start(other).environment == build_to_start(plain).environment | {"ROCBLAS_LAYER": "2"}
    assert why_unsupported(Case(m=8, n=8, k=8), "sm90", other) == "sm90 has no rocblas path"


def test_a_function_stored_before_kernels_had_kinds_is_a_function():
    stored = '{"name": "k:run", "module": "k", "function": "run", "folder": "/x", "files": {"k.py": "cGFzcw=="}}'
    spec = KernelSpec.model_validate_json(stored)
    assert (spec.kind, spec.files) == ("function", {"k.py": b"pass"})
