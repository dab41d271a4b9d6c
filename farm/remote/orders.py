"""This module defines the orders that `head.py` sends to a cluster's head, and that `job.py` carries out there.

An order travels as a file in the job's working folder. That hides any secret in it, whereas Ray's dashboard shows a
job's command, environment and metadata.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, TypeAdapter, field_serializer

from farm.base.frozen import Frozen
from farm.record.plan import Plan
from farm.record.request import Request
from farm.remote.wire import RunId
from farm.report.delivery import Delivery
from farm.report.notify.memory import RecallNight, RememberNight
from farm.results.history.ask import AskHistory
from farm.run.accepting import Accept
from farm.run.submission import Inputs
from farm.store.retention import Retention
from farm.store.runs import StoredRun
from farm.suite.tree import ArchFilter

ORDER_FILE = "order.json"
_INPUTS = TypeAdapter(Inputs)


class PackedInputs(Frozen):
    """This holds a run's inputs in a form that survives JSON.

    A suite that several others include is one shared object, which JSON cannot express. So each suite is stored once,
    and includes refer to it by its index.
    """

    flat: Inputs  # every suite once, with its includes removed
    includes: tuple[tuple[tuple[int, ArchFilter], ...], ...]
    named: tuple[int, ...]  # the indices of the suites that the user asked for

    @field_serializer("flat")
    def _without_defaults(self, flat: Inputs) -> Any:
        """Leave out default values, which would be most of a large suite's text and separate objects on the head."""
        return _INPUTS.dump_python(flat, mode="json", exclude_defaults=True)

    @classmethod
    def of(cls, inputs: Inputs) -> Self:
        parts = dict.fromkeys(part for suite in inputs.suites for part in suite.parts(None))
        index = {part: number for number, part in enumerate(parts)}
        return cls(
            flat=replace(inputs, suites=[replace(part, includes=[]) for part in parts]),
            includes=tuple(tuple((index[suite], archs) for suite, archs in part.includes) for part in parts),
            named=tuple(index[suite] for suite in inputs.suites),
        )

    def unpacked(self) -> Inputs:
        parts = [replace(part) for part in self.flat.suites]
        for part, includes in zip(parts, self.includes, strict=True):
            part.includes = [(parts[number], archs) for number, archs in includes]
        return replace(self.flat, suites=[parts[number] for number in self.named])


class Start(Frozen):
    order: Literal["start"] = "start"
    run: StoredRun
    request: Request
    inputs: PackedInputs
    delivery: Delivery
    no_overlap: bool


class Resume(Frozen):
    """This order resumes a run. The submitter's journal is sent with it, in case the head lacks some or all of it."""

    order: Literal["resume"] = "resume"
    run_id: RunId
    changes: dict[str, Any]
    delivery: Delivery


class Fetch(Frozen):
    order: Literal["fetch"] = "fetch"
    reference: str


class Preview(Frozen):
    order: Literal["preview"] = "preview"
    request: Request
    inputs: PackedInputs


class Previewed(Frozen):
    plan: Plan
    notices: tuple[str, ...]


class ListRuns(Frozen):
    order: Literal["runs"] = "runs"


class ListNodes(Frozen):
    order: Literal["nodes"] = "nodes"
    url: str


class Prune(Frozen):
    order: Literal["prune"] = "prune"
    retention: Retention
    dry_run: bool


Question = Preview | ListRuns | ListNodes | Prune | AskHistory | Accept | RecallNight | RememberNight
Order = Start | Resume | Fetch | Question
ORDER: TypeAdapter[Order] = TypeAdapter(Annotated[Order, Field(discriminator="order")])
