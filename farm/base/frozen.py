"""This module defines `Frozen`, the base class of every type that is sent over a pipe or stored in a file.

It also turns pydantic's validation errors into short messages for users.
"""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

# Pydantic gives each instance its own set of the fields that were given, which is a third of a large run's memory.
# There are few different sets, so instances share them. Nothing may change a set that is in here.
_SHARED_FIELD_SETS: dict[frozenset[str], set[str]] = {}
# A slot's own setter gets past `frozen`, in half the time of `object.__setattr__`.
set_given_fields = vars(BaseModel)["__pydantic_fields_set__"].__set__


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        # A wrong result is often NaN, and strict JSON has no word for it.
        ser_json_inf_nan="strings",
        ser_json_bytes="base64",
        val_json_bytes="base64",
    )

    def model_post_init(self, context: object, /) -> None:
        # This runs for every part of every result, so the usual way through is kept short.
        if (shared := _SHARED_FIELD_SETS.get(frozenset(self.__pydantic_fields_set__))) is not None:
            set_given_fields(self, shared)
        else:
            _share_field_set(self)

    def json_without_nulls(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self, exclude_none=True)

    @property
    def model_fields_set(self) -> set[str]:
        """Return the names of the fields that were given, as a copy that the caller may change."""
        return set(self.__pydantic_fields_set__)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copied = super().model_copy(update=update, deep=deep)
        _share_field_set(copied)  # not in `__copy__`, because pydantic adds the updated names to that copy's set
        return copied


def _share_field_set(model: BaseModel) -> None:
    names = frozenset(model.__pydantic_fields_set__)
    if (shared := _SHARED_FIELD_SETS.get(names)) is None:
        shared = _SHARED_FIELD_SETS[names] = set(names)
    set_given_fields(model, shared)


def first_complaint(error: ValueError) -> tuple[str | None, str]:
    """Return the name of the field that failed validation, or None if no single field did, and the reason."""
    if not isinstance(error, ValidationError):
        return None, str(error)
    detail = error.errors()[0]
    key = str(detail["loc"][0]) if detail["loc"] else None
    if detail["type"] == "value_error":
        return key, str(detail["ctx"]["error"])
    if detail["type"] == "missing":
        return key, "missing"
    expectation = detail["msg"].split(", unable to")[0].replace("Input should be", "expected")
    return key, f"{expectation}, got '{detail['input']}'"


def complaint_text(error: ValueError) -> str:
    return ": ".join(filter(None, first_complaint(error)))
