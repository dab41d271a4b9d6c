"""A case as one arch sees it: `fp8` has a flavour, and sizes are known in bytes."""

from dataclasses import dataclass
from functools import cached_property

from farm.model.archs import ArchFacts, facts_of
from farm.model.case import Case
from farm.model.dtypes import FORMATS, Format, format_of


@dataclass(frozen=True)
class Problem:
    case: Case
    arch: str

    @property
    def facts(self) -> ArchFacts:
        return facts_of(self.arch)

    @cached_property
    def a(self) -> Format:
        return format_of(self.case.dtype, self.facts.fp8)

    @cached_property
    def b(self) -> Format:
        return format_of(self.case.b_dtype, self.facts.fp8)

    @cached_property
    def out(self) -> Format:
        return format_of(self.case.out_dtype, self.facts.fp8)

    @property
    def bias(self) -> Format:
        return FORMATS["bf16"] if self.out.is_float8 else self.out

    @property
    def scale(self) -> Format:
        return FORMATS["f32"]

    @property
    def is_float8(self) -> bool:
        return self.a.is_float8 and self.b.is_float8

    @property
    def operand_bytes(self) -> int:
        case = self.case
        return (
            case.a_layout.span * self.a.size_bytes
            + case.b_layout.span * self.b.size_bytes
            + case.d_layout.span * self.out.size_bytes
        )

    @property
    def footprint_bytes(self) -> int:
        """The operands, and the copy of C that is kept because the kernel overwrites it."""
        return self.operand_bytes + bool(self.case.beta) * self.case.d_layout.span * self.out.size_bytes
