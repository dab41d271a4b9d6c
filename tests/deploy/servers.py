"""The real programs that a deployment is checked with, started on loopback."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from tests.support.clusters import free_port
from tests.support.commands import wait_until

ROOT = Path(__file__).parents[2]
_FROM_CONDA = ("etcd", "kube-apiserver", "kubectl", "docker-compose")
_DEBIAN_PACKAGES = {"promtool": "prometheus", "systemd-analyze": "systemd", "node": "nodejs", "nginx": "nginx-light"}


def program(name):
    remedy = (
        "scripts/install-kubernetes" if name in _FROM_CONDA else f"apt-get install {_DEBIAN_PACKAGES.get(name, name)}"
    )
    path = f"{ROOT}/build/kubernetes/bin{os.pathsep}{os.environ['PATH']}{os.pathsep}/usr/sbin"
    return shutil.which(name, path=path) or pytest.skip(f"needs {name}: run `{remedy}`")


def run(name, *arguments, **options):
    return subprocess.run([program(name), *map(str, arguments)], text=True, capture_output=True, **options)


def output_of(name, *arguments, **options):
    done = run(name, *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(overlay):
    """An overlay's objects, by kind and name."""
    objects = yaml.load_all(output_of("kubectl", "kustomize", overlay), yaml.CSafeLoader)
    return {(one["kind"], one["metadata"]["name"]): one for one in objects}


def pod_of_cron_job(cron_job):
    return cron_job["spec"]["jobTemplate"]["spec"]["template"]


def free_address():
    return f"127.0.0.1:{free_port()}"


@contextmanager
def serving(name, *arguments, is_ready=lambda: True):
    with subprocess.Popen([program(name), *map(str, arguments)]) as process:
        try:
            wait_until(lambda: process.poll() is not None or is_ready())
            assert process.poll() is None, f"{name} did not start"
            yield
        finally:
            process.kill()


@contextmanager
def _serving_http(name, *arguments):
    address = free_address()

    def is_ready():
        try:
            return urlopen(f"http://{address}/-/ready").status == 200
        except OSError as error:
            return isinstance(error, HTTPError) and error.code == 401

    with serving(name, *arguments, f"--web.listen-address={address}", is_ready=is_ready):
        yield f"http://{address}"


def pushgateway(*arguments):
    return _serving_http("prometheus-pushgateway", "--persistence.file=", *arguments)


@contextmanager
def prometheus(folder, gateway_url, alertmanager_url=None):
    """With the shipped configuration and rules, but quicker. Gives a function that asks its API."""
    shipped = ROOT / "deploy/prometheus"
    shutil.copy(shipped / "alerts.yml", folder)
    config = (shipped / "prometheus.yml").read_text().replace("30s", "500ms")
    config = config.replace('["alertmanager:9093"]', f"[{(alertmanager_url or '').removeprefix('http://')}]")
    (folder / "prometheus.yml").write_text(config.replace("pushgateway:9091", gateway_url.removeprefix("http://")))
    files = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with _serving_http("prometheus", *files) as url:
        yield lambda route, parameters: json.load(urlopen(f"{url}/api/v1/{route}?{urlencode(parameters)}"))["data"]


def alertmanager(folder, hook_url):
    """With the shipped routing, but quicker, and with `hook_url` as its secret. Gives its URL."""
    (secret := folder / "alert_url").write_text(hook_url)
    config = yaml.safe_load((ROOT / "deploy/alertmanager/alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    config["receivers"][0]["slack_configs"][0]["api_url_file"] = str(secret)
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    files = [f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alertmanager"]
    return _serving_http("prometheus-alertmanager", *files, "--cluster.listen-address=")


@contextmanager
def report_server(folder, runs_dir):
    """nginx with the shipped configuration, its mounts replaced by folders. Gives the value of FARM_REPORT_URL."""
    address, shipped = free_address(), ROOT / "deploy/reports"
    config = (shipped / "nginx.conf").read_text().replace("/tmp/", f"{folder}/").replace("8088;", f"{address};")
    config = re.sub(r"(?<= )/runs(?=/?;)", str(runs_dir), config).replace("/etc/farm/reports", str(shipped))
    (folder / "nginx.conf").write_text(config)

    def is_ready():
        with suppress(OSError):
            return urlopen(f"http://{address}/").status == 200

    with serving("nginx", "-c", folder / "nginx.conf", "-g", "master_process off;", is_ready=is_ready):
        yield f"http://{address}"


@contextmanager
def kubernetes(folder):
    """An API server and its etcd, with no controller and no node. Gives kubectl's options for it."""
    etcd, peers, port = f"http://{free_address()}", f"http://{free_address()}", free_port()
    output_of("openssl", "genrsa", "-out", key := folder / "accounts.key", 2048)
    (folder / "tokens.csv").write_text("test-token,admin,1,system:masters\n")
    (folder / "kubeconfig").touch()
    store = [f"--data-dir={folder}/etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    server = [
        *(f"--etcd-servers={etcd}", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
        *(f"--secure-port={port}", f"--cert-dir={folder}", f"--token-auth-file={folder}/tokens.csv"),
        *("--endpoint-reconciler-type=none", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/24"),
        *("--service-account-issuer=https://localhost", f"--service-account-key-file={key}"),
        f"--service-account-signing-key-file={key}",
    ]
    client = [
        *(f"--kubeconfig={folder}/kubeconfig", f"--cache-dir={folder}/cache", f"--server=https://127.0.0.1:{port}"),
        *(f"--certificate-authority={folder}/apiserver.crt", "--token=test-token"),
    ]
    with (
        serving("etcd", *store, f"--listen-peer-urls={peers}"),
        serving(
            "kube-apiserver", *server, is_ready=lambda: not run("kubectl", *client, "get", "--raw=/readyz").returncode
        ),
    ):
        yield client
