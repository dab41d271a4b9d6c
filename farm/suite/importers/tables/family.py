"""This module defines a family: the tables that one tool writes or reads. `read.py` lists the families.

A family reads only the columns that are its own. The others mean what they mean in any table, so a user may add some.
"""

from collections.abc import Callable
from dataclasses import dataclass

from farm.suite.importers.rows import Cells, Row
from farm.suite.importers.tables.sheet import Sheet

# A table with one of these titles describes its layout in BLAS's way, which the tools built on PyTorch never do.
BLAS_TITLES = frozenset(("trans", "transa", "transb", "trans_a", "trans_b", "layout", "lda", "ldb", "ldc", "ldd"))


class NotAGemm(Exception):
    """The row describes another operation, which is the exception's text."""


@dataclass(frozen=True)
class Family:
    name: str  # this completes "it is read as"
    own_titles: tuple[str, ...]
    recognises: Callable[[Sheet], bool]
    # This completes the row from its cells in the family's own columns. It raises ValueError if one makes no sense.
    complete: Callable[[Row, Cells, Sheet], None]
