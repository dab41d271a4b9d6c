"""Synthetic nights for `farm history`: a matrix of times, a run to a row, and the digests or folders that hold it."""

from datetime import UTC, datetime, timedelta

import numpy as np

from farm.record.fleet import Device
from farm.record.likeness import Likeness
from farm.results.history.digest_file import DIGEST, encode
from farm.results.history.types import Digest, Measures, RunLabel, Subject
from farm.store.journal import JOURNAL
from tests.support.records import plan_of


def noisy_times(rng, runs, cases, noise=0.015):
    """Nothing changes, but: cases differ in noise, 1% of timings are spikes, 1 case in 50 flips between two speeds,
    every night is a little off, and on 1 night in 15 the machine is slow, for some cases more than for others."""
    shape = (runs, cases)
    logs = rng.uniform(-11, -4, cases) + noise * rng.lognormal(0, 0.4, cases) * rng.standard_t(6, shape)
    logs += (rng.random(shape) < 0.01) * rng.uniform(0.1, 0.7, shape)
    logs += 0.15 * (rng.random(cases) < 0.02) * (rng.random(shape) < rng.uniform(0.1, 0.9, cases))
    logs += rng.normal(0, noise, (runs, 1))
    logs += (rng.random((runs, 1)) < 1 / 15) * rng.uniform(0.1, 0.4, (runs, 1)) * rng.uniform(0.5, 1.5, cases)
    return np.exp(logs)


def digests_of(times_s, device=lambda night: {}, verdicts=None, cards=None, days=None, gauges=None):
    """`device` gives a night's own fields, `verdicts` letters by (night, case), and `cards` each timing's device.

    `gauges` gives what a night read of its devices.
    """
    runs, cases = times_s.shape
    subjects = tuple(Subject(f"{n:04x}" * 4, "gfx942", "torch", f"case-{n}", f"f32 NN {n}x8x8") for n in range(cases))
    letters = np.where(times_s > 0, b"p", b"-")
    for place, letter in (verdicts or {}).items():
        letters[place] = letter
    cards = np.zeros(times_s.shape) if cards is None else cards
    digests = []
    for night in range(runs):
        fields = {"host": "host", "arch": "gfx942", "model": "Model X", "compute_units": 304, "memory_bytes": 1}
        devices = [Device(id=f"host/{n}", **fields | device(night)) for n in range(int(cards.max()) + 1)]
        likeness = Likeness(devices[0].model, devices[0].compute_units, devices[0].simulated, 512, 20, 1.0)
        started_at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=days[night] if days else night)
        measures = Measures(
            run=RunLabel(run_id=f"night-{night}", started_at=started_at),
            simulated=devices[0].simulated,
            suites=("nightly",),
            devices=devices,
            setups=[(one.id, likeness) for one in devices],
            gauges=[gauges(night)] * len(devices) if gauges else (),
            verdicts=letters[night].tobytes().decode(),
            times_s=(times_s[night] * (letters[night] == b"p")).astype("<f4").tobytes(),
            setup_numbers=cards[night].astype("<u4").tobytes(),
        )
        digests.append(Digest(subjects, measures))
    return digests


def write_folders(digests, runs_dir):
    """Each journal has only an empty plan, so these folders say nothing except through their digests."""
    for digest in digests:
        run = digest.measures.run
        (folder := runs_dir / run.run_id).mkdir(parents=True)
        plan = plan_of().model_copy(update={"run_id": run.run_id, "started_at": run.started_at})
        size = (folder / JOURNAL).write_text(plan.model_dump_json() + "\n")
        (folder / DIGEST).write_bytes(encode(digest, size))
