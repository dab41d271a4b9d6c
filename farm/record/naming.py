"""Lets a suite's entry or a planned case go by its case's label without storing it, which is a sixth of its memory."""

from typing import Any, TypeVar

Holder = TypeVar("Holder", bound=type)

# This very object, and no equal text, stands for the label.
UNNAMED = "the case's label"


def labelled_if_unnamed(holder: Holder) -> Holder:
    """Make `name`, a slot of this dataclass, read as the label of `case` while it holds `UNNAMED`."""
    slot = vars(holder)["name"]

    def name(self: Any) -> str:
        stored: str = slot.__get__(self)
        return self.case.label if stored is UNNAMED else stored

    for attribute, reader in (("name", property(name, slot.__set__)), ("_stored_name", slot)):
        setattr(holder, attribute, reader)
    return holder


def stored_name(holder: Any) -> str:
    """Return the name or `UNNAMED`, to hand on to another holder."""
    stored: str = holder._stored_name
    return stored
