"""The real programs that a deployment is checked with, started on loopback."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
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
_DEBIAN_PACKAGES = {"promtool": "prometheus", "systemd-analyze": "systemd"}


def program(name):
    remedy = (
        "scripts/install-kubernetes" if name in _FROM_CONDA else f"apt-get install {_DEBIAN_PACKAGES.get(name, name)}"
    )
    path = f"{ROOT}/build/kubernetes/bin{os.pathsep}{os.environ['PATH']}"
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
def prometheus(folder, gateway_url):
    """With the shipped configuration and rules, but quicker. Gives a function that asks its API."""
    shipped = ROOT / "deploy/prometheus"
    shutil.copy(shipped / "alerts.yml", folder)
    config = (shipped / "prometheus.yml").read_text().replace("30s", "500ms")
    (folder / "prometheus.yml").write_text(config.replace("pushgateway:9091", gateway_url.removeprefix("http://")))
    files = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with _serving_http("prometheus", *files) as url:
        yield lambda route, parameters: json.load(urlopen(f"{url}/api/v1/{route}?{urlencode(parameters)}"))["data"]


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
