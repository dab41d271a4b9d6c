"""Runs the checks of one attempt in order: the probe, the real launch, its repeats, and the timed launches.

Each check does one job. The probe and the guards cover the whole output, but with made-up numbers. The sample judges
precision on the real numbers, but sees few of them. Repeats catch what happens only now and then. The full reference
runs where it is cheap, and also after a failure, to describe it.

`KernelRunner` makes a `Checker` for each attempt, and its `ValidationReport` goes into the attempt's outcome.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import torch

from farm.base.errors import Declined
from farm.child.check.arena import Arena
from farm.child.check.block import Block, block_at, screen_tiles
from farm.child.check.causes.inquiry import Inquiry
from farm.child.check.causes.kinds import FLUSHES, STALE_ANSWER, Cause, Kind
from farm.child.check.diagnose import Diagnosis
from farm.child.check.fingerprint import fingerprint_of
from farm.child.check.flushing import is_right_if_flushing
from farm.child.check.full_reference import is_cheap, output_tiles, reference_blocks, reference_tile
from farm.child.check.guards import Guards, has_sentinel_or_overflow, reset_output, sentinel_byte
from farm.child.check.host_reference import host_blocks
from farm.child.check.operands import Buffer, Operands, same_bits
from farm.child.check.preparation import Preparation
from farm.child.check.probe import Probe
from farm.child.check.sample import choose_sample
from farm.child.check.scorecard import Scorecard
from farm.child.check.stray_reads import blame_stray_reads, find_stray_reads
from farm.child.check.tally import ErrorTally
from farm.child.check.timed import CopiedOperands, TimedOutputs, Written, WrongOutput
from farm.child.check.wrong_blocks import name_the_wrong_block
from farm.gemm.interface import Numerics
from farm.record.attempt import Fingerprint
from farm.record.validation import Check, ValidationReport

_FIRST_LAUNCH = "the first, on the case's own inputs"


class Checker:
    def __init__(
        self,
        operands: Operands,
        launch: Callable[[Operands], Numerics],
        fill_inputs: Callable[[Operands], None],
        preparation: Preparation,
        arena: Arena,
    ) -> None:
        """Set up the checks. Repeats write to memory from `arena`, so that the first output stays to compare with."""
        self._arena = arena
        self.operands = operands
        self._problem = operands.problem
        self._launch_kernel = launch
        self._fill_inputs = fill_inputs
        self._preparation = preparation
        self._settings, self._seed = settings, seed = preparation.settings, preparation.seed
        self._card = Scorecard()
        self._inquiry = Inquiry(launch, seed)
        self._suspected: Cause | None = None
        if settings.guard_pages and operands.device.type == "cpu":
            self._card.record("guard_pages", True)  # a failure would kill the process
        self._sentinel = 0
        self._numerics = Numerics()
        self._first_output: Buffer | None = None

    @property
    def passed(self) -> bool:
        return self._card.passed

    @property
    def has_run_the_case(self) -> bool:
        return "sample" in self._card.outcomes

    @property
    def has_written_astray(self) -> bool:
        """Return whether the kernel wrote outside its output, and so may have damaged its process."""
        return bool(self._card.violations)

    def run(self) -> None:
        """Run the probe, the first launch and the repeats. Repeats run only while everything has passed."""
        self._probe()
        self._fill_inputs(self.operands)
        self._guards = Guards(self.operands)
        self._first_launch()
        if self.passed:
            self._repeat()
        self._find_the_cause()

    @contextmanager
    def watching(self, copies: CopiedOperands) -> Iterator[None]:
        """Make these copies ready for timed launches, whose outputs the next three methods deal with."""
        assert self._first_output
        self._note_violations(self._guards)  # the timer's warm-up may have left some
        reset_output(self.operands)
        self._sentinel = sentinel_byte(self._first_output.element)
        self._timed = TimedOutputs(self.operands, self._first_output, self._numerics, copies, self._seed)
        yield
        if self.passed:
            self._timed.close()
            self._note_violations(self._guards)

    def check_timed(self, written: Written) -> bool:
        """Return whether the launches of one turn were right."""
        self._card.record("timed", True)
        self._card.record("last_timed", True)
        if wrong := self._inspect(written):
            check: Check = "last_timed" if wrong.is_last else "timed"
            self._describe_timed(check, wrong, "the last timed one" if wrong.is_last else "a timed one")
        return self.passed

    def check_replayed(self, written: Written, *, keeps_inputs: bool) -> bool:
        """Return whether the launches in one replay of a graph were right."""
        self._card.record("graph", True)
        if wrong := self._inspect(written, keeps_inputs=keeps_inputs):
            self._describe_timed("graph", wrong, "one in a replayed graph")
        return self.passed

    def forget_timed(self, written: Written) -> None:
        """Make outputs ready again without judging them."""
        self._timed.reset(written)

    def fingerprint(self) -> Fingerprint:
        """Return checksums of the inputs and the first output. Call this once `run` has passed."""
        assert self._first_output
        return fingerprint_of(self.operands.inputs.values(), self._first_output)

    def report(self) -> ValidationReport:
        return self._card.report(self._problem.case)

    def _launch(self, operands: Operands, guards: Guards) -> bool:
        """Reset the output, launch the kernel and ask the guards. Return whether an input was modified."""
        reset_output(operands, self._card.launches)
        self._sentinel = sentinel_byte(operands.d.element, self._card.launches)
        try:
            self._numerics = self._launch_kernel(operands)
        except Exception:
            with suppress(RuntimeError):  # after a GPU fault nothing can be read, and the kernel's error says more
                self._note_violations(guards)
            raise
        self._card.launches += 1
        return self._note_violations(guards)

    def _launch_the_case(self) -> None:
        if self._launch(self.operands, self._guards):
            self._fill_inputs(self.operands)  # the references must start from what the kernel was given

    def _note_violations(self, guards: Guards) -> bool:
        """Record what the guards have found, and return whether an input was modified."""
        strays, modified = guards.inspect(self.operands.d)
        self._card.record_violations(strays + modified)
        return bool(modified)

    def _probe(self) -> None:
        """Launch the kernel on planted inputs. This comes first, so that it is also the kernel's warm-up."""
        for planting in self._preparation.plantings:
            probe = Probe(self.operands, planting)
            try:
                if self._launch(probe.operands, Guards(probe.operands)):
                    probe = Probe(self.operands, planting)  # what it expects depends on its inputs
            except Declined:
                return  # the probe may have changed alpha or a zero point, so the kernel may still take the case
            exact = probe.matches_bit_for_bit(self._numerics)
            passed = exact or not ErrorTally(self._problem).add_all(probe.blocks(self._numerics)).wrong
            self._card.record("probe", passed)
            self._inquiry.has_exact_terms = passed or planting.kind.is_heavy
            if not passed:
                self._describe(
                    probe.blocks(self._numerics), self.operands.d, "the probe, on planted inputs", probe.operands
                )
                return

    def _first_launch(self) -> None:
        """Launch the kernel on the case's own inputs and judge its output. After any failure, look for the cause."""
        operands, mode = self.operands, self._settings.full_reference
        self._launch_the_case()
        # With extreme inputs a NaN may be right, and only the full reference can say where.
        is_extreme = self._problem.case.has_extreme_inputs
        is_wanted = "probe" not in self._card.outcomes or is_cheap(self._problem, operands.device)
        is_due = is_extreme or mode == "always" or (mode == "auto" and is_wanted)
        if self.passed and is_due and self._is_small_and_wholly_right():
            return
        self._card.record("guards", is_extreme or not has_sentinel_or_overflow(operands.d))
        sample = self._judge("sample", self._sampled_blocks())
        if self.passed and is_due and sample.checked == operands.d.matrices.numel():
            self._card.record("reference", True)  # the host has just judged every element
        elif self.passed and is_due:
            self._judge("reference", reference_blocks(operands, operands.d, self._numerics))
        if self.passed:
            return
        diagnosis = self._describe(reference_blocks(operands, operands.d, self._numerics), operands.d, _FIRST_LAUNCH)
        self._card.count(diagnosis.tally)
        self._card.record("reference", diagnosis.tally.passed)
        first = self._card.description.get("first") if diagnosis.tally.wrong else None
        if first and self._problem.blocks and (mistake := name_the_wrong_block(operands, self._numerics, first)):
            self._card.name_the_pattern(mistake, self._card.description["reason"])
        elif first and is_right_if_flushing(operands, self._numerics):
            effect = f"{self._card.description['reason']} (if that is by design, declare flushes_subnormals=True)"
            self._card.name_the_pattern("flushes subnormal numbers to zero", effect)
            self._suspected = FLUSHES if self._card.outcomes.get("probe", True) else None
        elif diagnosis.is_all_nan and not operands.added_c and self._is_right_from_zeros():
            self._card.name_the_pattern("reads C although beta is 0", "NaN left in the output spoils every result")
        elif diagnosis.tally.wrong and not self._card.violations:
            reads = find_stray_reads(operands, self._launch_kernel, self._numerics)
            self._card.description |= blame_stray_reads(reads, self._card.description) if reads else {}
            self._suspected = Cause(Kind.STRAY_READ, f"the kernel {' and '.join(reads)}") if reads else None
        if not self._card.description and not self._card.violations:
            self._card.description["reason"] = sample.lean or (
                f"the host finds {sample.wrong:,} of {sample.checked:,} sampled elements wrong, "
                "yet the device's own float64 product agrees with the kernel"
            )

    @torch.inference_mode()
    def _is_small_and_wholly_right(self) -> bool:
        """Have the host judge every element of a small output, which does the work of three checks in one pass.

        A right element is neither the sentinel nor an overflow. If any is wrong, nothing is recorded, and the checks
        look at the same output one by one. A requantized output is left to them, since its sample may lean alone.
        """
        operands = self.operands
        if self._problem.is_requantized or not operands.is_small:
            return False
        everything = choose_sample(self._problem.case, 0, self._seed)
        tally = ErrorTally(self._problem).add_all(host_blocks(operands, everything, self._numerics))
        if tally.passed:
            self._card.count(tally)
            self._card.record("sample", True)
            self._card.record("reference", True)
        return tally.passed

    def _repeat(self) -> None:
        self._first_output, self._inquiry.is_intermittent = self.operands.d, True
        self.operands = self.operands.with_another_output(self._arena, guard_page="guard_pages" in self._card.outcomes)
        for repeat in range(1, self._settings.repeat + 1):
            self._launch_the_case()
            self._compare_with_first("repeat", self.operands.d, f"repeat {repeat} of {self._settings.repeat}")
            if not self.passed:
                return

    def _sampled_blocks(self) -> Iterator[Block]:
        return host_blocks(self.operands, self._preparation.sample, self._numerics)

    def _is_right_from_zeros(self) -> bool:
        """Return whether the kernel is right when the output, and any separate C, hold zeros instead of NaN."""
        for buffer in filter(None, (self.operands.d, self.operands.c)):
            buffer.data.zero_()
        self._launch_kernel(self.operands)
        wrote_something = bool(self.operands.d.data.any())
        return wrote_something and ErrorTally(self._problem).add_all(self._sampled_blocks()).passed

    def _inspect(self, written: Written, *, keeps_inputs: bool = False) -> WrongOutput | None:
        inspection = self._timed.inspect(written, keeps_inputs=keeps_inputs)
        self._card.launches += inspection.launches
        if inspection.launches:
            self._card.record_repeat(inspection.is_identical)
        self._card.record_violations(inspection.stray_writes)
        return inspection.wrong

    def _describe_timed(self, check: Check, wrong: WrongOutput, launch: str) -> None:
        self._note_violations(self._guards)
        self._timed.recreate_inputs(wrong)
        launch = _FIRST_LAUNCH if wrong.output is self._first_output else launch
        self._card.count(self._describe_difference(check, wrong.output, launch).tally)
        if wrong.is_stale:
            pattern = "returns an earlier answer after its inputs have changed"
            self._card.name_the_pattern(pattern, self._card.description["reason"])
            self._card.cause = STALE_ANSWER
        self._find_the_cause()

    def _find_the_cause(self) -> None:
        if not (self.passed or self._card.cause or self._card.violations):
            self._card.cause = self._inquiry.conclude(self.operands, self._suspected)

    def _describe_difference(self, check: Check, output: Buffer, launch: str, lean: str | None = None) -> Diagnosis:
        self._card.record(check, False)
        diagnosis = self._describe(reference_blocks(self.operands, output, self._numerics), output, launch)
        cause = self._card.description.get("reason") or lean
        self._card.description["reason"] = f"launches differ, and one is wrong ({launch}): {cause}"
        return diagnosis

    def _judge(self, check: Check, blocks: Iterable[Block]) -> ErrorTally:
        tally = ErrorTally(self._problem).add_all(blocks)
        self._card.count(tally)
        self._card.record(check, tally.passed)
        return tally

    def _compare_with_first(self, check: Check, output: Buffer, launch: str) -> None:
        """Compare an output with the first. Where the two differ, either may be the wrong one, or neither."""
        first = self._first_output
        assert first
        earlier, later = first.matrices, output.matrices
        if later.is_cpu and later.is_contiguous():
            same = same_bits(earlier, later)
        else:  # compare in tiles, to bound the memory that comparing takes
            same = all(same_bits(earlier[tile], later[tile]) for tile in screen_tiles(later))
        self._card.record_repeat(same)
        self._card.record(check, True)
        if same:
            return
        suspects = [(output, launch, ErrorTally(self._problem)), (first, _FIRST_LAUNCH, ErrorTally(self._problem))]
        for tile in output_tiles(self.operands):
            if not same_bits(earlier[tile], later[tile]):
                reference = reference_tile(self.operands, self._numerics, tile)
                for buffer, _, tally in suspects:
                    tally.add(block_at(tile, buffer.matrices, reference))
        for _, _, tally in suspects:
            self._card.count(tally)
        for buffer, name, tally in suspects:
            if not tally.passed:
                self._describe_difference(check, buffer, name, tally.lean)
                return

    def _describe(
        self, blocks: Iterable[Block], output: Buffer, launch: str, probe: Operands | None = None
    ) -> Diagnosis:
        """Diagnose an output, and make that the report's description if the output is wrong.

        A later description replaces an earlier one, because the case's own numbers say more than the probe's.
        """
        diagnosis = Diagnosis(self._problem, blocks, output, self.operands.c_in_output or self._sentinel)
        if not diagnosis.tally.passed:
            self._card.description = diagnosis.fields() | {"launch": launch}
            self._inquiry.examine(diagnosis, probe or self.operands, self._numerics, is_probe=bool(probe))
            if probe:
                self._card.description["reason"] += " (on the probe's inputs)"
        return diagnosis
