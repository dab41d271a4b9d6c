"""All that the AMD overlay deploys, as real processes on loopback. Only the GPUs are faked.

It has a head with token auth, a machine that joined with `farm node start`, the report server, and the monitoring. The
scheduled jobs run the commands of their CronJobs.
"""

import os
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.deploy.monitoring import monitoring
from tests.deploy.servers import ROOT, pod_of_cron_job, rendered, report_server
from tests.support.clusters import JobsCluster, free_port
from tests.support.commands import BIN, Started, fake_gpus, start_farm
from tests.support.webhook import Webhook

_KERNEL = Path(__file__).with_name("kernel.py")
_RESTARTS, _NOTICING_A_FAILED_START = 3, {"RAY_raylet_start_wait_time_s": "40"}
_SUITE = "cases: [{name: tiles, m: 28..37, n: 32, k: 32}]"  # enough for `farm history` to speak of most


class Site:
    """`watched` is its `Monitoring`, `chat` the `Webhook` in the Secret farm-notify, and `reports` its server's URL."""

    def __init__(self, folder, stack):
        self._folder, self._objects = folder, rendered(ROOT / "k8s/overlays/amd")
        (suite := folder / "nightly.yaml").write_text(_SUITE)
        self.quick = [f"--suite={suite}", f"--kernel={_KERNEL}:gemm", "--rotating=1", "--samples=5"]
        self.watched, self.chat = stack.enter_context(monitoring(folder)), stack.enter_context(Webhook())
        self.cluster = _restarting(lambda: JobsCluster("--num-gpus=0", env=_NOTICING_A_FAILED_START))
        stack.callback(self.cluster.close)
        self.node = _restarting(lambda: _join(self.cluster))
        stack.callback(self.node.kill_all)
        self.cluster.runs_dir.mkdir(exist_ok=True)
        self.reports = stack.enter_context(report_server(folder, self.cluster.runs_dir))

    def start_job(self, cron_job, pod, *more_flags, head=None):
        """Start a CronJob's command as the kubelet would, in an empty folder named `pod`, but on a small suite."""
        (container,) = pod_of_cron_job(self._objects["CronJob", cron_job])["spec"]["containers"]
        addresses = {
            "http://farm-head-svc:8265": head or self.cluster.url,
            "http://farm-pushgateway:9091": self.watched.gateway,
            "http://127.0.0.1:8088": self.reports,
        }
        secrets = self.cluster.client_env | {"FARM_NOTIFY": self.chat.url}
        environment = {"FARM_EXPLAIN_BUDGET": "10"} | {
            one["name"]: addresses.get(one["value"], one["value"]) if "value" in one else secrets[one["name"]]
            for one in container["env"]
        }
        shorter = {
            "--suite=all": self.quick,
            "--hunt=30m": ["--hunt=2s", "--hunt-seed=75"],  # the kernel takes its first cases
            "--soak=10m": ["--soak=100ms"],
        }
        words = [word for given in (*container["command"], *container["args"]) for word in shorter.get(given, [given])]
        name, *arguments = (re.sub(r"\$\((\w+)\)", lambda match: environment[match[1]], word) for word in words)
        (home := self._folder / pod).mkdir()
        return Started(BIN / name, *arguments, *more_flags, env=environment | {"HOME": str(home)}, cwd=home)

    def run_job(self, *arguments):
        return self.start_job(*arguments).finish()

    def set_library(self, *faults):
        """Give the library these of the faults `broken`, `slow` and `stuck`, and no other."""
        for name in ("broken", "slow", "stuck"):
            (self.cluster.home / name).unlink(missing_ok=True)
        for name in faults:
            (self.cluster.home / name).touch()

    def as_the_owner(self, command, folder, **variables):
        """Run a line of the runbook in a shell that has the variables which the runbook asks for."""
        variables |= {"FARM_ADDRESS": self.cluster.url, "GATEWAY": self.watched.gateway}
        variables |= {"FARM_REPORT_URL": self.reports, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
        return Started("bash", "-uc", command, env=self.cluster.client_env | variables, cwd=folder).finish()


@contextmanager
def deployed(folder):
    with ExitStack() as stack:
        yield Site(folder, stack)


def runbook_commands(alert=None):
    """Return the commands in an alert's section of the runbook, or in all its sections, each once."""
    text = (ROOT / "docs/runbook.md").read_text()
    text = text.split(f"\n## {alert}\n")[1].partition("\n## ")[0] if alert else text
    blocks = re.findall(r"```sh\n(.*?)```", text, flags=re.DOTALL)
    return list(dict.fromkeys(line.partition("  #")[0].strip() for block in blocks for line in block.splitlines()))


def _restarting(start):
    """A raylet gives its agent 15 s, which a busy machine can miss. Then start it again, as its unit or pod would."""
    for _ in range(_RESTARTS):
        try:
            return start()
        except AssertionError as error:
            if "timed out during startup" not in str(error):
                raise
    return start()


def _join(cluster):
    """Start a machine with two gfx942, behind the kind of iGPU that a host's CPU has."""
    gpus = fake_gpus("gfx1036", "gfx942", "gfx942")
    gpus["PYTHONPATH"] = os.pathsep.join([gpus["PYTHONPATH"], str(Path(__file__).with_name("fake_amd"))])
    small = ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000", "--num-cpus=0"]
    agents = ("dashboard-agent-grpc", "dashboard-agent-listen", "metrics-export", "runtime-env-agent")
    ports = [f"--{name}-port={free_port()}" for name in agents]
    arguments = ["node", "start", "--address", cluster.address, "--arch", "cdna", "--", *small, *ports]
    node = start_farm(*arguments, env=cluster.env | gpus | _NOTICING_A_FAILED_START | {"FARM_HOST": "node7"})
    if not any("Ray runtime started" in line for line in node.process.stdout):
        node.kill_all()
        raise AssertionError(node.finish().output)
    return node
