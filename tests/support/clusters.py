"""A cluster made with `ray start`, as an operator would make it."""

import shutil
import socket
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support.commands import BIN, Started


def require_no_network():
    if any(name != "lo" and link.isup for name, link in psutil.net_if_stats().items()):
        pytest.skip("Ray is only started where there is nothing but loopback: use `make test`")


class RayCluster:
    def __init__(self):
        require_no_network()
        self.home = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = {
            "HOME": str(self.home),
            "RAY_TMPDIR": str(self.home),
            "RAY_AUTH_MODE": "disabled",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled:",
            "TEST_GATE": str(self.home),
        }
        with socket.create_server(("127.0.0.1", 0)) as server:
            self._port = server.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"
        self._nodes = []

    def add_node(self, *options, env=None):
        head = ["--head", f"--port={self._port}", "--include-dashboard=false"]
        role = [f"--address={self.address}"] if self._nodes else head
        common = ["--node-ip-address=127.0.0.1", "--object-store-memory=80000000", "--dashboard-agent-listen-port=0"]
        common += ["--min-worker-port=0", "--max-worker-port=0"]
        node = Started(BIN / "ray", "start", *role, *common, *options, env=self.env | (env or {}))
        self._nodes.append(node)
        assert node.finish().exit_code == 0, node.output
        return node

    def close(self):
        for node in self._nodes * 2:  # twice, for whatever a node started as it was killed
            node.kill_all()
        shutil.rmtree(self.home, ignore_errors=True)
