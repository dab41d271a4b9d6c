"""Describes one kernel well enough that a child on any machine can load it. A plan stores these."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from farm.base.frozen import Frozen

BUILD_NAME = re.compile(r"[\w.+-]+")
_BUILD_SUFFIX = re.compile(rf"@{BUILD_NAME.pattern}$")


def without_build(kernel_name: str) -> str:
    return _BUILD_SUFFIX.sub("", kernel_name)


class Build(Frozen):
    """A build is one version of the software under a kernel: the Python and the variables that its child runs with."""

    name: str = ""
    python: str | None = None  # None means the supervisor's own Python
    environment: dict[str, str] = Field(default_factory=dict)


class KernelSpec(Frozen):
    name: str  # the name that results show
    kind: str = "builtin"  # the name of its `KernelKind`
    build: Build = Build()
    # These are set only for a user's function or library.
    module: str | None = None
    library: str | None = None  # a file in `folder`, or without one a name for the node's loader
    digests: dict[str, str] = Field(default_factory=dict)  # of the library's files, whether or not they travel
    function: str | None = None
    takes: tuple[str, ...] = ()  # from `--takes`, besides what the function itself declares
    # The function's sources travel with the run, keyed by their paths below `folder`. If there are none, the module
    # must be installed.
    folder: str | None = None
    files: dict[str, bytes] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _infer_kind(cls, fields: Any) -> Any:
        """Give a kind to a user's function from a journal of format 1, which had no kinds."""
        if isinstance(fields, dict) and fields.get("module"):
            return {"kind": "function", **fields}
        return fields

    @property
    def bare_name(self) -> str:
        """Return the name without its build, which is the name of the path for a built-in kernel."""
        return self.name.removesuffix(f"@{self.build.name}")

    def under(self, build: Build) -> Self:
        """Return the same kernel under a named build."""
        return self.model_copy(update={"name": f"{self.bare_name}@{build.name}", "build": build})
