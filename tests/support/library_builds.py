"""Makes real builds of the example C kernel, each as a libmine.so in a folder of its own."""

from pathlib import Path

from tests.support.c_libraries import EXAMPLES, build

KERNEL = ("--kernel", "libmine.so:gemm", "--arch", "cpu", "--workers", "2")
SUITE = """
cases:
  - {name: short, size: [24, 24, 16]}
  - {name: tail, size: [24, 24, 37]}
  - {name: wide, size: [48, 24, 32]}
"""
_WRAPPER = """
const char *version = "%s";
FARM_EXPORT int gemm(const farm_gemm *g) {
    for (int again = 0; again < %d * (g->m == 48); again++) my_gemm(g);
    return my_gemm(g);
}
"""


def source_of(version, *, wrong=False, slow=False):
    """A wrong build fails the case `tail`, and a slow one takes three times as long for `wide`."""
    return "#define LOSE_THE_TAIL\n" * wrong + (EXAMPLES / "c_kernel.c").read_text() + _WRAPPER % (version, 2 * slow)


def make_build(folder, **faults):
    Path(folder).mkdir()
    build(source_of(Path(folder).name, **faults), f"{folder}/libmine.so")
    return str(folder)


def flags_for(*folders):
    return [word for folder in folders for word in ("--build", f"{Path(folder).name}:LD_LIBRARY_PATH={folder}")]
