"""`--simulate`: real Ray nodes, started by farm itself."""

import re
import shutil
import signal

import pytest

from tests.support.clusters import require_no_network
from tests.support.commands import BIN, Started, journal_has, read_summary, start_farm, wait_until

pytestmark = pytest.mark.xdist_group("simulated")
SUITE = """
cases:
  - {name: small, m: 16..320..16, n: 32, k: 32, dtype: fp8, trans: TN}
  - {name: large, size: [8192, 8192, 8192]}
"""


@pytest.mark.slow
def test_archs_run_side_by_side_on_nodes_that_stay_on_loopback(write, tmp_path):
    require_no_network()
    strace = shutil.which("strace") or pytest.skip("needs: apt-get install strace")
    trace = [strace, "-f", "--seccomp-bpf", "-qq", "-e", "trace=bind,connect", "-e", "signal=none", "-o", "trace"]
    arguments = ["--suite", write("s.yaml", SUITE), "--arch", "gfx942,navi4", "--simulate", "--workers", 1]
    # Only its own cluster may be used, whatever the environment names.
    env = {"FARM_ADDRESS": "127.0.0.1:1", "RAY_ADDRESS": "127.0.0.1:1", "HOME": str(tmp_path)}
    done = Started(*trace, BIN / "farm", "submit", *arguments, "--out", "run", env=env).finish()
    assert done.exit_code == 0, done.output
    assert done.survivors() == []
    assert not (tmp_path / ".ray").exists()

    summary = read_summary("run")
    assert summary["simulated"]
    assert {(result["arch"], result["name"], result["verdict"]) for result in summary["results"]} == {
        (arch, *outcome)
        for arch in ("gfx942", "gfx1201")
        for outcome in (("small", "passed"), ("large", "unsupported"))
    }
    assert {device["host"] for device in summary["devices"]} == {"sim-gfx942-0", "sim-gfx1201-0"}
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()))
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.slow
def test_a_killed_submitter_leaves_no_process(write):
    require_no_network()
    started = start_farm("submit", "--suite", "all", "--simulate", "--workers", 1, "--out", write("x", "") + "-run")
    try:
        wait_until(lambda: journal_has("x-run", "attempted"))
        assert any("raylet" in process.name() for process in started.survivors())
        started.process.send_signal(signal.SIGKILL)
        started.finish()
        wait_until(lambda: not started.survivors(), timeout_s=20)
    finally:
        started.kill_all()
