"""The base of every type that crosses a pipe or lands in a file, and how its refusals are worded."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

_NONE_GIVEN: set[str] = set()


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
        # Pydantic's note of which fields were given is a third of a large run's memory, and nothing here reads it.
        object.__setattr__(self, "__pydantic_fields_set__", _NONE_GIVEN)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        copied = super().model_copy(update=update, deep=deep)
        copied.model_post_init(None)  # or the copy would have such a note again
        return copied


def first_complaint(error: ValueError) -> tuple[str | None, str]:
    """The field that a value was refused for, if it was one field, and why."""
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
