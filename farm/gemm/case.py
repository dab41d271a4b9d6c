"""Defines a case, which is one GEMM in column-major BLAS terms, and the id that follows it from run to run.

    D[m x n] = activation(alpha * scale_A * scale_B * op(A) op(B) + beta * C + bias)

Zero points are subtracted from A and B first, and block scales multiply them. An 8-bit integer D is then rounded,
offset and clamped.

Suites and importers make cases, and the plan carries them to a child. The id hashes the normal form, which leaves
defaults out. Users' history depends on the id, so a new field needs a default that means what cases meant before, and
nothing else in `normal_form` may change.
"""

import hashlib
from collections.abc import Generator, Mapping
from contextlib import suppress
from itertools import compress
from operator import attrgetter, itemgetter, ne
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_serializer

from farm.base.frozen import Frozen, set_given_fields
from farm.gemm.activations import ActivationName
from farm.gemm.blocks import BLOCKS_OF_TYPE, INT4_SCALE_BLOCK, QUANTIZED_TYPES, resolve_blocks
from farm.gemm.dtypes import DType, default_out_dtype, format_of, parse_dtype
from farm.gemm.groups import GROUP_FIELDS, group_ends, parse_group_sizes, resolve_groups
from farm.gemm.id_spelling import READABLE_KEYS, READERS, text_to_hash
from farm.gemm.layout import Layout
from farm.gemm.placement import OFFSET_FIELDS, PLACEMENT_FIELDS, implied_placement, place_by_default, resolve_placement
from farm.gemm.shorthands import SHAPE_FIELDS, check_shorthands, parse_batch_form, spell_out
from farm.gemm.variety import PACKED_FIELDS, Variety, element_bytes_of

MAX_SIZE = 2**48


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


_lower = BeforeValidator(lambda value: str(value).lower())
Size = Annotated[int, Field(ge=0, le=MAX_SIZE), BeforeValidator(_not_a_flag)]
Count = Annotated[int, Field(ge=1, le=MAX_SIZE), BeforeValidator(_not_a_flag)]
# Adding zero turns -0.0 into 0.0.
Scalar = Annotated[float, Field(allow_inf_nan=False), AfterValidator(lambda value: value + 0.0)]
SpeltDType = Annotated[DType, BeforeValidator(parse_dtype)]
Trans = Annotated[Literal["NN", "NT", "TN", "TT"], BeforeValidator(lambda value: str(value).upper())]
SpeltActivation = Annotated[ActivationName, _lower]
Scale = Annotated[Literal["none", "tensor", "row", "block"], _lower]
Init = Annotated[Literal["normal", "uniform", "positive", "trig", "int", "outlier", "wide", "special"], _lower]
EXTREME_INITS = ("outlier", "wide", "special")
Accumulate = Annotated[Literal["full", "reduced", "fast"], _lower]
GroupAxis = Annotated[Literal["n", "k"], _lower]
GroupSizes = Annotated[str, BeforeValidator(parse_group_sizes)]
Step = Annotated[int, BeforeValidator(_not_a_flag)]


class Case(Frozen):
    # The cases of one variety share a `__dict__`, so what differs between them is kept outside it.
    __slots__ = ("_cached_id", "_k", "_m", "_n", "variety")
    if TYPE_CHECKING:
        _cached_id: str | None

        @property
        def variety(self) -> Variety | None: ...

    m: Size
    n: Size
    k: Size
    batch: Count = 1
    trans: Trans = "NN"
    dtype: SpeltDType = "f32"
    # The defaults of these five depend on the fields above: `_resolve` fills them in.
    b_dtype: SpeltDType = "f32"
    out_dtype: SpeltDType = "f32"
    lda: Size = 0
    ldb: Size = 0
    ldd: Size = 0
    alpha: Scalar = 1.0
    beta: Scalar = 0.0
    bias: bool = False
    activation: SpeltActivation = "none"
    scale: Scale = "none"
    init: Init = "normal"
    # The case may ask the kernel to sum more loosely than in f32, and the checks then allow for that.
    accumulate: Accumulate = "full"
    # These are for 8-bit integers. A zero point is the stored value that means 0, and a clamp narrows the output.
    a_zero: Step = 0
    b_zero: Step = 0
    d_zero: Step = 0
    clamp_min: Step | None = None
    clamp_max: Step | None = None
    # An offset is how many elements past a 256-byte boundary an operand starts.
    offset_a: Size = 0
    offset_b: Size = 0
    offset_d: Size = 0
    offset_bias: Size = 0
    # A stride is how many elements lie from one matrix of the batch to the next. `placement.py` has the defaults.
    stride_a: Size = 0
    stride_b: Size = 0
    stride_d: Size = 0
    # C is D unless it is separate. Giving it another layout than D's makes it separate.
    separate_c: bool = False
    ldc: Size = 0
    stride_c: Size = 0
    offset_c: Size = 0
    # A holds integer weights, with a scale for each so many elements of k. 0 means all of k.
    scale_block: Size | None = None
    groups: Count = 1
    group_axis: GroupAxis = "n"
    group_sizes: GroupSizes = "even"
    # These inputs of mxfp8 were imported as e4m3 with block scales, not as fp8. That changes nothing but the id.
    spelt_e4m3: Literal["", "a", "b", "ab"] = ""
    # This holds the fields of an imported file that PyTorch cannot express, as sorted (name, value) pairs.
    foreign: tuple[tuple[str, str], ...] = ()

    @classmethod
    def padded(cls, pad: int = 0, offset: int = 0, batch_form: str = "packed", **fields: Any) -> Self:
        """Return the case with these fields and shorthands. `shorthands.py` says what each shorthand stands for."""
        batch_form = parse_batch_form(batch_form)
        check_shorthands(fields, pad, offset, batch_form)
        if pad or batch_form != "packed":
            parsed = cls(**{name: value for name, value in fields.items() if name not in PLACEMENT_FIELDS})
            fields |= {name: getattr(parsed, name) for name in SHAPE_FIELDS if name in fields}
        return cls(**spell_out(fields | {"pad": pad, "offset": offset, "batch_form": batch_form}))

    def model_post_init(self, context: object, /) -> None:
        values, given = self.__dict__, self.__pydantic_fields_set__
        key = (frozenset(given), _variety_values_of(values)) if given <= _FIELDS_OF_A_VARIETY else None
        self._become(variety := _VARIETIES.get(key), *_sizes_of(values))
        if variety:
            return
        self._resolve()
        super().model_post_init(context)
        if self.foreign:
            self._adopt_foreign_fields()
        elif key and not (self.has_weights or self.has_block_scales):
            if len(_VARIETIES) >= _MAX_VARIETIES:
                _VARIETIES.clear()
            self._become(_VARIETIES.setdefault(key, self._new_variety()), *_sizes_of(values))

    def _become(self, variety: Variety | None, m: int, n: int, k: int) -> None:
        _set_m(self, m)
        _set_n(self, n)
        _set_k(self, k)
        _set_id(self, None)
        _set_variety(self, variety)
        if variety:
            _set_values(self, variety.values)
            set_given_fields(self, variety.given)

    def _new_variety(self) -> Variety:
        values, form, any_sizes = self.__dict__, self.normal_form(), dict.fromkeys(_SIZES, "%d")
        return Variety(
            values={name: value for name, value in values.items() if name not in _SIZES and name not in PACKED_FIELDS},
            given=self.__pydantic_fields_set__,
            form={name: value for name, value in form.items() if name not in _SIZES},
            id_template=text_to_hash(form | any_sizes, values),
            label_template=self._label_of(form | any_sizes),
            element_bytes=element_bytes_of(values),
        )

    def resized(self, m: int, n: int, k: int) -> Self:
        """Return the case of the same variety with these sizes, which the caller has checked. This is very quick."""
        assert self.variety
        case = object.__new__(type(self))
        _set_extra(case, None)
        _set_private(case, None)
        case._become(self.variety, m, n, k)
        return case

    def unshare(self) -> None:
        """Give the case a `__dict__` of its own with every field, where `vars` finds them. No value changes."""
        _set_values(self, dict(self))

    # Pydantic's own versions of the following methods take every field from `__dict__`.

    def __iter__(self) -> Generator[tuple[str, Any], None, None]:
        yield from zip(_DEFAULTS, _attributes_of(self), strict=True)

    def __repr_args__(self) -> list[tuple[str | None, Any]]:
        return list(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Case):
            return NotImplemented
        return (self.m, self.n, self.k) == (other.m, other.n, other.k) and _attributes_of(self) == _attributes_of(other)

    def __hash__(self) -> int:
        return hash(_attributes_of(self))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"__dict__": dict(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._become(None, *_sizes_of(self.__dict__))

    def __copy__(self) -> Self:
        case = object.__new__(type(self))
        case.__setstate__(self.__getstate__())
        return case

    def __deepcopy__(self, memo: object = None) -> Self:
        return self.__copy__()

    def _adopt_foreign_fields(self) -> None:
        """Make real fields of the foreign ones that farm can express, unless that would change the case's id."""
        if READABLE_KEYS.isdisjoint(foreign := dict(self.foreign)):
            return
        for read in READERS:
            with suppress(ValueError):  # a value that no case may have stays foreign
                fields, names = read(foreign, self.__dict__)
                if not names:
                    continue
                adopted = self.vary(**fields, foreign=tuple(pair for pair in self.foreign if pair[0] not in names))
                if adopted.case_id == self.case_id:  # making it has tried the other readers too
                    self.__dict__.update(adopted)
                    object.__setattr__(self, "__pydantic_fields_set__", adopted.__pydantic_fields_set__)
                    return

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return `vary(**update)`. Pydantic's own copy would skip validation and keep the old implied fields."""
        return self.vary(**(update or {}))

    def _resolve(self) -> None:
        """Fill in the implied fields that were not given, and refuse fields that contradict each other."""
        given, values = self.__pydantic_fields_set__, self.__dict__
        if values["dtype"] == "int4":
            values |= {name: usual for name, usual in _INT4_DEFAULTS.items() if name not in given}
        elif "b_dtype" not in given:
            values["b_dtype"] = values["dtype"]
        for name, implied in _implied(values).items():
            if name not in given:
                values[name] = implied
            elif name.startswith("ld") and values[name] < implied:
                raise ValueError(
                    f"{name} is {values[name]}, but {self.trans} {self.m}x{self.n}x{self.k} needs at least {implied}"
                )
        if values["out_dtype"] == "tf32":  # tf32 is a way to multiply, and its values are stored as f32
            values["out_dtype"] = "f32"
        if given.isdisjoint(PLACEMENT_FIELDS):
            place_by_default(values)
        else:
            resolve_placement(values, given)
        if not given.isdisjoint(_RARE_FIELDS):
            self._resolve_steps()
            self._check_accumulate()
            resolve_groups(values, given)
            inputs = zip("ab", (self.dtype, self.b_dtype), strict=True)
            values["spelt_e4m3"] = "".join(side for side, one in inputs if one == "mxfp8" and side in self.spelt_e4m3)
        if values["scale"] == "block" or "scale_block" in given or not QUANTIZED_TYPES.isdisjoint(_types_of(values)):
            resolve_blocks(values)

    def _check_accumulate(self) -> None:
        if self.accumulate == "reduced" and not (self.dtype == self.b_dtype and self.dtype in ("f16", "bf16")):
            raise ValueError("accumulate: reduced is for f16 and bf16")
        if self.accumulate == "fast" and not (format_of(self.dtype).is_float8 and format_of(self.b_dtype).is_float8):
            raise ValueError("accumulate: fast is for 8-bit floats")

    def _resolve_steps(self) -> None:
        """Check the zero points and the clamps against their types, and drop a clamp that limits nothing."""
        owners = {"a_zero": self.dtype, "b_zero": self.b_dtype}
        for name, dtype in (owners | dict.fromkeys(("d_zero", "clamp_min", "clamp_max"), self.out_dtype)).items():
            if (value := getattr(self, name)) == _DEFAULTS[name]:
                continue
            if dtype not in ("int8", "uint8"):
                raise ValueError(f"{name} is for int8 and uint8, but that matrix is {dtype}")
            element = format_of(dtype)
            if not element.lowest <= value <= element.largest:
                raise ValueError(f"{name} is {value}, which {dtype} cannot hold")
            if (name, value) in (("clamp_min", element.lowest), ("clamp_max", element.largest)):
                self.__dict__[name] = None
        if self.clamp_min is not None and self.clamp_max is not None and self.clamp_min >= self.clamp_max:
            raise ValueError("clamp_min must be below clamp_max")

    @model_serializer
    def normal_form(self) -> dict[str, Any]:
        """Return the sizes, and every field that differs from its default or from what the other fields imply."""
        if variety := self.variety:
            return {"m": self.m, "n": self.n, "k": self.k, **variety.form}
        own = self.__dict__
        if self.__pydantic_fields_set__ <= _COMMON_FIELDS and own["dtype"] != "int4":  # half the fields, and the time
            values, defaults = _common_values_of(own), _COMMON_DEFAULTS | _implied(own)
        else:
            values, defaults = _values_of(own), _DEFAULTS | _implied(own) | implied_placement(own)
        return dict(compress(zip(defaults, values, strict=True), map(ne, values, defaults.values())))

    def fields(self) -> dict[str, Any]:
        """Return every field, but for those of `OPTIONAL_FIELDS` that the case does not use."""
        fields = dict(zip(_ALWAYS_LISTED, _always_listed_of(self), strict=True))
        if self.variety:
            return fields
        fields |= self.normal_form()
        used = (*["scale_block"] * self.has_weights, *GROUP_FIELDS * (self.groups > 1))
        return fields | {name: getattr(self, name) for name in used} if used else fields

    @property
    def case_id(self) -> str:
        if (case_id := self._cached_id) is None:
            if variety := self.variety:
                text = variety.id_template % (self.k, self.m, self.n)
            else:
                text = text_to_hash(self.normal_form(), self.__dict__)
            _set_id(self, case_id := hashlib.sha256(text).hexdigest()[:16])
        return case_id

    def vary(self, **changes: Any) -> Self:
        """Return the case with these changes, and work out its implied fields again.

        A packed leading dimension stays packed, and a default type follows `dtype`. A field that differs from what
        the others imply, such as a padded `lda`, keeps its value. So equal cases vary alike, however they were built.
        """
        return type(self)(**(self.normal_form() | changes))

    def replace(self, **changes: Any) -> Self:
        """Return the case with these changes and no others: `replace(m=8)` keeps the old `lda`, unlike `vary`."""
        return type(self)(**(self.fields() | changes))

    @property
    def a_layout(self) -> Layout:
        rows, columns = (self.m, self.k) if self.trans[0] == "N" else (self.k, self.m)
        return Layout(rows, columns, self.lda, self._matrices_if_grouped_along("n"), self.stride_a)

    @property
    def b_layout(self) -> Layout:
        rows, columns = (self.k, self.n) if self.trans[1] == "N" else (self.n, self.k)
        return Layout(rows, columns, self.ldb, self.batch, self.stride_b)

    @property
    def d_layout(self) -> Layout:
        return Layout(self.m, self.n, self.ldd, self._matrices_if_grouped_along("k"), self.stride_d)

    @property
    def c_layout(self) -> Layout:
        return Layout(self.m, self.n, self.ldc, self._matrices_if_grouped_along("k"), self.stride_c)

    def _matrices_if_grouped_along(self, axis: str) -> int:
        return self.groups if self.groups > 1 and self.group_axis == axis else self.batch

    @property
    def group_ends(self) -> tuple[int, ...]:
        """Return where each group ends along `group_axis`."""
        return group_ends(self.groups, self.group_sizes, getattr(self, self.group_axis), self.group_axis)

    @property
    def has_weights(self) -> bool:
        """Return whether A holds integers that are decoded inside the GEMM."""
        return self.scale_block is not None

    @property
    def has_block_scales(self) -> bool:
        """Return whether both inputs have a scale for each block of k. Weights have theirs on one side only."""
        return self.scale == "block" or self.dtype in BLOCKS_OF_TYPE

    @property
    def scales_the_product(self) -> bool:
        """Return whether the case has scales that belong to the epilogue, which block scales do not."""
        return self.scale in ("tensor", "row")

    @property
    def has_offsets(self) -> bool:
        return any(getattr(self, name) for name in OFFSET_FIELDS)

    @property
    def has_strides(self) -> bool:
        """Return whether the matrices of any operand lie otherwise than back to back."""
        layouts = (self.a_layout, self.b_layout, self.c_layout, self.d_layout) if self.batch > 1 else ()
        return any(layout.stride != layout.ld * layout.columns for layout in layouts)

    @property
    def has_extreme_inputs(self) -> bool:
        """Return whether a right result may overflow, underflow or be NaN."""
        return self.init in EXTREME_INITS

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * self.batch

    @property
    def label(self) -> str:
        """Return the case in a few words, such as `bf16 TN 4096x32x8192 bias`."""
        if variety := self.variety:
            return variety.label_template % (self.m, self.n, self.k)
        return self._label_of(self.normal_form())

    def _label_of(self, form: dict[str, Any]) -> str:
        words = [self.dtype, self.trans, f"{form['m']}x{form['n']}x{form['k']}"]
        for name in ("m", "n", "k", "trans", "dtype", "spelt_e4m3"):
            form.pop(name, None)
        form.update(form.pop("foreign", ()))
        words += [name if value is True else f"{name}={value}" for name, value in form.items()]
        return " ".join(words)

    def listing(self, name: str) -> dict[str, Any]:
        """Return the case as `farm cases --json` and summary.json give it."""
        fields = self.fields()
        fields.pop("spelt_e4m3", None)
        if foreign := fields.pop("foreign"):
            fields["foreign"] = dict(foreign)
        return {"case_id": self.case_id, "name": name, **fields}


def least_lds(m: int, n: int, k: int, trans: str) -> tuple[int, int, int]:
    """Return the leading dimensions that A, B and D have when they are packed."""
    return (m if trans[0] == "N" else k) or 1, (k if trans[1] == "N" else n) or 1, m or 1


def _implied(values: dict[str, Any]) -> dict[str, Any]:
    """Return the defaults of the fields that depend on other fields."""
    dtype = values["dtype"]
    lda, ldb, ldd = least_lds(values["m"], values["n"], values["k"], values["trans"])
    out_dtype = default_out_dtype(dtype) if values["scale_block"] is None else values["b_dtype"]
    implied = {"b_dtype": dtype, "out_dtype": out_dtype, "lda": lda, "ldb": ldb, "ldd": ldd}
    return implied | _INT4_DEFAULTS if dtype == "int4" else implied


# The sizes have no default, so they get None.
_DEFAULTS = {name: None if field.is_required() else field.default for name, field in Case.model_fields.items()}
_values_of, _attributes_of = itemgetter(*_DEFAULTS), attrgetter(*_DEFAULTS)
_types_of = itemgetter("dtype", "b_dtype", "out_dtype")
_INT4_DEFAULTS = {"b_dtype": "bf16", "scale_block": INT4_SCALE_BLOCK}
# A listing has these only where the case uses them, so that other cases are listed as they always were.
OPTIONAL_FIELDS = tuple(name for name in _DEFAULTS if name in {*PLACEMENT_FIELDS, *GROUP_FIELDS, "scale_block"})
_ALWAYS_LISTED = tuple(name for name in _DEFAULTS if name not in (*OPTIONAL_FIELDS, "spelt_e4m3"))
_always_listed_of = attrgetter(*_ALWAYS_LISTED)
_RARE_FIELDS = frozenset(
    ("accumulate", "a_zero", "b_zero", "d_zero", "clamp_min", "clamp_max", *GROUP_FIELDS, "spelt_e4m3")
)
_COMMON_DEFAULTS = {name: _DEFAULTS[name] for name in _ALWAYS_LISTED if name not in _RARE_FIELDS}
_COMMON_FIELDS = frozenset(_COMMON_DEFAULTS)
_common_values_of = itemgetter(*_COMMON_DEFAULTS)
# The fields that a user can write.
OWN_FIELDS = tuple(name for name in Case.model_fields if name not in ("spelt_e4m3", "foreign"))

_SIZES = ("m", "n", "k")
_sizes_of = itemgetter(*_SIZES)
# A case has a variety only if it gives no other field than these, so that a new field is safe by default.
_VARIETY_FIELDS = (
    *("batch", "trans", "dtype", "b_dtype", "out_dtype", "alpha", "beta", "bias", "activation", "scale", "init"),
    *("accumulate", "a_zero", "b_zero", "d_zero", "clamp_min", "clamp_max"),
)
_FIELDS_OF_A_VARIETY = frozenset((*_SIZES, *_VARIETY_FIELDS))
_variety_values_of = itemgetter(*_VARIETY_FIELDS)
_VARIETIES: dict[object, Variety] = {}
_MAX_VARIETIES = 4096

# Pydantic would take these for defaults if the class had them from the start.
for _name, _reader in (PACKED_FIELDS | {size: vars(Case)[f"_{size}"] for size in _SIZES}).items():
    setattr(Case, _name, _reader)
_set_m, _set_n, _set_k, _set_id, _set_variety = (
    vars(Case)[slot].__set__ for slot in ("_m", "_n", "_k", "_cached_id", "variety")
)
_set_values, _set_extra, _set_private = (
    vars(BaseModel)[slot].__set__ for slot in ("__dict__", "__pydantic_extra__", "__pydantic_private__")
)
