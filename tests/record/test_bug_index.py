"""The index of known bugs gives the answers that asking each bug would."""

import random

from farm.gemm.case import Case
from farm.record.bug_index import BugIndex
from farm.suite.known_bugs import load_known_bugs
from tests.support.records import ready

BUGS = """
bugs:
  - {link: "https://example.com/1", symptom: mismatch, case: [{dtype: bf16, m: 1..4}, {trans: TT, beta: 1}]}
  - {link: "https://example.com/2", symptom: mismatch, case: [{lda: 6, name: "a*"}, {padded_a: true, dtype: f16}]}
  - {link: "https://example.com/3", symptom: mismatch, case: [{dtype: f16, k % 2: 0}], kernel: other}
  - {link: "https://example.com/4", symptom: mismatch, arch: navi}
  - {link: "https://example.com/5", symptom: mismatch, arch: cdna, kernel: other}
"""


def test_an_index_finds_just_the_bugs_that_cover_a_case(write):
    bugs = [bug for bug in load_known_bugs([write("bugs.yaml", BUGS)]) if "example.com" in bug.link]
    rng, device, found = random.Random(0), ready().device, set()
    choices = {"dtype": ["bf16", "f16"], "trans": ["NN", "TT"], "beta": [0, 1], "pad": [0, 1], "m": [2, 6], "k": [3, 4]}
    for kernel in ("torch", "other"):
        index = BugIndex(bugs, kernel, device)
        for name in "ab" * 100:
            case = Case.padded(n=1, **{field: rng.choice(values) for field, values in choices.items()})
            covering = index.covering(name, case)
            assert covering == [bug for bug in bugs if bug.covers(name, case, kernel, device)]
            found.update(bug.link[-1] for bug in covering)
    assert found == set("1235")
