"""The overlays, as kubectl builds them and as a real API server judges them. No operator runs, and no pod."""

import json
import os
import re
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

from farm.base.version import VERSION
from farm.gemm.archs import is_arch
from farm.pool.ray.placement import ARCH_LABEL
from tests.deploy.servers import ROOT, kubernetes, output_of, pod_of_cron_job, program, rendered, run
from tests.support.commands import wait_until

pytestmark = [pytest.mark.cluster, pytest.mark.xdist_group("kubernetes")]
OVERLAYS = sorted((ROOT / "k8s/overlays").iterdir())
every_overlay = pytest.mark.parametrize("overlay", OVERLAYS, ids=lambda overlay: overlay.name)
objects_of = cache(rendered)


def pod_templates(objects):
    cluster = objects["RayCluster", "farm"]["spec"]
    return {
        "head": cluster["headGroupSpec"]["template"],
        **{group["groupName"]: group["template"] for group in cluster["workerGroupSpecs"]},
        **{name: pod_of_cron_job(one) for (kind, name), one in objects.items() if kind == "CronJob"},
        "gateway": objects["Deployment", "farm-pushgateway"]["spec"]["template"],
    }


def as_pods(templates):
    pods = [
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": one["metadata"] | {"name": name, "namespace": "farm"},
            "spec": one["spec"],
        }
        for name, one in templates.items()
    ]
    return yaml.safe_dump_all(pods)


def edited(folder, change_site, *components):
    """Return a copy of the AMD overlay whose site.yaml `change_site` has changed, with these optional components."""
    for name in ("k8s", "deploy"):
        shutil.copytree(ROOT / name, folder / name)
    overlay = folder / "k8s/overlays/amd"
    site, settings = yaml.safe_load((overlay / "site.yaml").read_text()), (overlay / "kustomization.yaml").read_text()
    change_site(site)
    (overlay / "site.yaml").write_text(yaml.safe_dump(site))
    for name in components:
        settings = settings.replace(f"# - ../../components/{name}", f"- ../../components/{name}")
    (overlay / "kustomization.yaml").write_text(settings)
    return overlay


def bare_definition(kind, version="v1"):
    """It makes the Prometheus Operator's kind known, and checks nothing in its `spec`."""
    plural = f"{kind.lower()}s"
    schema = {
        "type": "object",
        "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
        },
    }


@pytest.fixture
def server(kuberay_crds, tmp_path):
    with kubernetes(tmp_path) as server:
        (definition,) = kuberay_crds.glob("*rayclusters*.yaml")
        output_of("kubectl", *server, "create", "-f", definition)
        others = [*map(bare_definition, ("ServiceMonitor", "PrometheusRule"))]
        others.append(bare_definition("AlertmanagerConfig", "v1alpha1"))
        output_of("kubectl", *server, "create", "-f", "-", input=yaml.safe_dump_all(others))
        kinds = "rayclusters,servicemonitors,prometheusrules,alertmanagerconfigs"
        wait_until(lambda: not run("kubectl", *server, "get", kinds).returncode)
        yield server


def test_an_api_server_accepts_every_overlay_and_its_pods_and_refuses_faulty_ones(server, tmp_path):
    strictly = [*server, "--validate=strict", "--warnings-as-errors"]
    attempt = [*strictly, "apply", "--dry-run=server", "-f", "-"]
    for overlay in OVERLAYS:
        assert "raycluster.ray.io/farm" in output_of("kubectl", *strictly, "apply", "-k", overlay)
        # The RayCluster's schema knows no pod's rules, and only a pod meets the namespace's security standard.
        templates = pod_templates(objects_of(overlay))
        assert output_of("kubectl", *attempt, input=as_pods(templates)).count("created") == len(templates)

    cluster, pods = json.dumps(objects_of(OVERLAYS[0])["RayCluster", "farm"]), as_pods(templates)
    faults = {
        "unknown field": cluster.replace('"tolerations"', '"toleration"'),
        "violates PodSecurity": pods.replace("runAsNonRoot: true", "runAsNonRoot: false"),
        "must be an integer": pods.replace("/gpu: 8", "/gpu: 500m"),
    }
    for complaint, manifest in faults.items():
        assert complaint in run("kubectl", *attempt, input=manifest).stderr

    admitted = json.loads(output_of("kubectl", *attempt, "--output=json", input=pods))["items"]
    assert [pod["spec"]["imagePullSecrets"] for pod in admitted] == [[{"name": "farm-registry"}]] * len(templates)
    with_all = edited(tmp_path, lambda site: None, "alert-routing", "reports-ingress")
    assert "ingress.networking.k8s.io/farm-reports created" in output_of("kubectl", *strictly, "apply", "-k", with_all)


def test_apply_makes_no_change_that_restarts_the_cluster_unless_told_to(server, tmp_path):
    def apply(overlay, *flags):
        path = f"{Path(program('kubectl')).parent}{os.pathsep}{os.environ['PATH']}"
        command = [ROOT / "k8s/apply", *flags, overlay, *server]
        return subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)

    def idle_group():
        cluster = json.loads(output_of("kubectl", *server, "-n", "farm", "get", "raycluster", "farm", "-o", "json"))
        group = cluster["spec"]["workerGroupSpecs"][1]
        return group["replicas"], group["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"]

    more = edited(tmp_path / "a", lambda site: site["workers"]["gfx950"].update(machines=12))
    larger = edited(tmp_path / "b", lambda site: site["workers"]["gfx950"]["resources"]["limits"].update(memory="1Ti"))
    for overlay in (OVERLAYS[0], OVERLAYS[0], more):
        assert (done := apply(overlay)).returncode == 0, done.stderr
    assert idle_group() == (12, "128Gi")
    done = apply(larger)
    assert (done.returncode, "restarts the head" in done.stderr, idle_group()) == (3, True, (12, "128Gi"))
    assert (apply(larger, "--restart").returncode, idle_group()) == (0, (0, "1Ti"))


def test_the_runbooks_kubectl_commands_work_as_written(server):
    output_of("kubectl", *server, "apply", "-k", OVERLAYS[0])
    kubectl = f'kubectl() {{ {shlex.join([program("kubectl"), *server])} "$@"; }}'
    for command in set(re.findall(r"`(kubectl [^`]+)`", (ROOT / "docs/runbook.md").read_text())):
        output_of("bash", "-uc", f"{kubectl}; {command}")
    (job,) = json.loads(output_of("kubectl", *server, "-n", "farm", "get", "jobs", "-o", "json"))["items"]
    assert job["spec"]["template"]["metadata"]["labels"]["farm/role"] == "submitter"


def groups_for(labels):
    """Return the worker groups whose affinity a machine with these labels meets."""

    def holds(rule):
        return rule["key"] in labels and (rule["operator"] == "Exists" or labels[rule["key"]] in rule["values"])

    found = []
    for group in objects_of(OVERLAYS[0])["RayCluster", "farm"]["spec"]["workerGroupSpecs"]:
        (required,) = group["template"]["spec"]["affinity"]["nodeAffinity"].values()
        if any(all(map(holds, term["matchExpressions"])) for term in required["nodeSelectorTerms"]):
            found.append(group["groupName"])
    return found


def test_every_model_finds_its_group_alone_or_beside_an_integrated_gpu():
    key, integrated = "amd.com/gpu.device-id", "164e"
    models = {
        "gfx942": "74a0 74a1 74a2 74a5 74a8 74a9 74b5 74b6 74b9 74bc 74bd",
        "gfx950": "75a0 75a3 75a8 75b0 75b3 75b8",
        "gfx90a": "7408 740c 740f 7410",
        "gfx1100": "7448 7449 744a 744b 744c 745e",
        "gfx1201": "7550 7551",
    }
    for arch, ids in models.items():
        for one in ids.split():
            assert groups_for({key: one}) == groups_for({f"{key}.{one}": "2", f"{key}.{integrated}": "1"}) == [arch]
    assert groups_for({key: integrated}) == []


@every_overlay
def test_the_cron_jobs_can_tell_people_and_the_reports_are_served_read_only(overlay):
    objects = objects_of(overlay)
    templates = pod_templates(objects)
    assert "--baseline=accepted" in templates["farm-nightly"]["spec"]["containers"][0]["command"]
    policy = objects["NetworkPolicy", "farm-notify"]["spec"]
    assert {443, 587} <= {one["port"] for one in policy["egress"][0]["ports"]}
    (port,) = objects["Service", "farm-reports"]["spec"]["ports"]
    for name in ("farm-nightly", "farm-qualify"):
        assert templates[name]["metadata"]["labels"] == policy["podSelector"]["matchLabels"]
        variables = {one["name"]: one for one in templates[name]["spec"]["containers"][0]["env"]}
        assert variables["FARM_NOTIFY"]["valueFrom"]["secretKeyRef"]["optional"] is True
        assert variables["FARM_REPORT_URL"]["value"] == f"http://127.0.0.1:{port['port']}"

    head = templates["head"]["spec"]
    ray, server = head["containers"]  # KubeRay takes the first for Ray's
    mounts = {one["name"]: one for one in server["volumeMounts"]}
    assert mounts["runs"] == ray["volumeMounts"][0] | {"readOnly": True}
    (files,) = (one["configMap"]["name"] for one in head["volumes"] if one["name"] == "reports")
    assert server["command"][-1] == mounts["reports"]["mountPath"] + "/nginx.conf"
    assert f"listen {port['targetPort']};" in objects["ConfigMap", files]["data"]["nginx.conf"]
    assert port["targetPort"] != 8080, "KubeRay gives that port to Ray's metrics"


@every_overlay
def test_the_parts_name_each_other(overlay):
    objects = objects_of(overlay)
    cluster, templates = objects["RayCluster", "farm"]["spec"], pod_templates(objects)
    groups = cluster["workerGroupSpecs"]
    assert all(is_arch(group["groupName"]) and group["labels"] == {ARCH_LABEL: group["groupName"]} for group in groups)
    assert not any("labels" in group["rayStartParams"] for group in groups)
    for group in groups:
        assert {"name": "RAY_worker_niceness", "value": "0"} in group["template"]["spec"]["containers"][0]["env"]
    assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    images = {one["spec"]["containers"][0]["image"] for name, one in templates.items() if name != "gateway"}
    assert images == {f"registry.example.com/farm:{VERSION}"}
    for name in ("farm-nightly", "farm-qualify"):
        variables = {one["name"]: one.get("value") for one in templates[name]["spec"]["containers"][0]["env"]}
        assert variables["ARCHS"].split(",") == [group["groupName"] for group in groups if group["replicas"]]
        (port,) = objects["Service", "farm-pushgateway"]["spec"]["ports"]
        assert variables["FARM_PUSHGATEWAY"] == f"http://farm-pushgateway:{port['port']}"
    claims = [
        volume.get("persistentVolumeClaim") for one in templates.values() for volume in one["spec"].get("volumes", ())
    ]
    assert {claim["claimName"] for claim in claims if claim} == {
        name for kind, name in objects if kind == "PersistentVolumeClaim"
    }

    monitor, service = objects["ServiceMonitor", "farm-pushgateway"]["spec"], objects["Service", "farm-pushgateway"]
    assert monitor["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert service["spec"]["selector"] == templates["gateway"]["metadata"]["labels"]
    assert [(one["port"], one["honorLabels"]) for one in monitor["endpoints"]] == [(port["name"], True)]
    alerts = yaml.safe_load((ROOT / "deploy/prometheus/alerts.yml").read_text())
    for rule in alerts["groups"][0]["rules"]:
        rule["labels"] = rule.get("labels", {}) | {"namespace": "farm"}
    assert objects["PrometheusRule", "farm"]["spec"] == alerts
    boards = (one for one in objects.values() if "grafana_dashboard" in one["metadata"].get("labels", ()))
    shipped = {name for one in boards for name in one["data"]}
    assert shipped == {path.name for path in (ROOT / "deploy/grafana/dashboards").iterdir()}


@every_overlay
def test_nothing_is_open_to_the_outside_and_no_pod_has_rights(overlay):
    objects = objects_of(overlay)
    cluster = objects["RayCluster", "farm"]["spec"]
    head = cluster["headGroupSpec"]
    assert (cluster["authOptions"]["mode"], head["serviceType"], head["enableIngress"]) == ("token", "ClusterIP", False)
    assert {kind for kind, _ in objects}.isdisjoint({"Ingress", "Secret", "RoleBinding", "ClusterRoleBinding"})
    assert all("type" not in one["spec"] for (kind, _), one in objects.items() if kind == "Service")
    assert objects["ServiceAccount", "farm"]["automountServiceAccountToken"] is False
    for template in pod_templates(objects).values():
        # The label is what puts a pod under the policy that closes everything.
        assert template["metadata"]["labels"]["farm/role"]
        assert template["spec"]["serviceAccountName"] == "farm"
    ways_in = [
        (peer, rule.get("ports"))
        for rule in objects["NetworkPolicy", "farm-ray"]["spec"]["ingress"]
        for peer in rule["from"]
    ]
    assert ways_in == [
        ({"podSelector": {"matchLabels": {"farm/role": "ray"}}}, None),
        ({"podSelector": {"matchLabels": {"farm/role": "submitter"}}}, [{"port": 8265}]),
    ]


def test_editing_only_the_overlay_changes_the_cluster(tmp_path):
    def change(site):
        site |= {
            "archs": "gfx942,gfx1201",
            "timeZone": "America/Toronto",
            "gpuGroupIds": [992],
            "runs": {"storage": "1Ti", "prune": ["--keep=5"]},
            "imagePullSecrets": [{"name": "ours"}],
            "notifyPorts": [{"port": 8065}],
        }
        site["workers"]["gfx1201"] = {"machines": 3, "resources": {"limits": {"amd.com/gpu": 2}}}
        site["nightly"] = {"schedule": "30 2 * * *", "deadlineSeconds": 99, "args": ["--suite=/files/nightly.yaml"]}
        site["prometheus"] = {"namespace": "watch", "labels": {"release": "ours"}}
        ingress = {"host": "gemm.test", "className": "edge", "namespace": "front", "annotations": {"login": "on"}}
        site["reports"] = {"url": "https://gemm.test", "ingress": ingress}

    overlay = edited(tmp_path, change, "alert-routing", "reports-ingress")
    (overlay / "nightly.yaml").write_text("include: [smoke]\n")
    settings = (overlay / "kustomization.yaml").read_text().replace("namespace: farm", "namespace: gemm")
    (overlay / "kustomization.yaml").write_text(settings.replace("# configMap", "configMap").replace("#   -", "  -"))

    objects = rendered(overlay)
    templates, nightly = pod_templates(objects), objects["CronJob", "farm-nightly"]["spec"]
    assert {one["metadata"].get("namespace", one["metadata"]["name"]) for one in objects.values()} == {"gemm"}
    groups = objects["RayCluster", "farm"]["spec"]["workerGroupSpecs"]
    workers = {group["groupName"]: group["template"]["spec"] for group in groups}
    gpus = [spec["containers"][0]["resources"]["limits"]["amd.com/gpu"] for spec in workers.values()]
    assert ([group["replicas"] for group in groups], gpus) == ([1, 0, 0, 0, 3], [8, 8, 8, 1, 2])
    assert all(spec["securityContext"]["supplementalGroups"] == [992] for spec in workers.values())
    assert (nightly["schedule"], nightly["timeZone"]) == ("30 2 * * *", "America/Toronto")
    assert nightly["jobTemplate"]["spec"]["activeDeadlineSeconds"] == 99
    pod = templates["farm-nightly"]["spec"]
    assert pod["containers"][0]["args"] == ["--suite=/files/nightly.yaml"]
    assert {"name": "ARCHS", "value": "gfx942,gfx1201"} in pod["containers"][0]["env"]
    assert list(objects["ConfigMap", pod["volumes"][1]["configMap"]["name"]]["data"]) == ["nightly.yaml"]
    assert objects["PersistentVolumeClaim", "farm-runs"]["spec"]["resources"]["requests"] == {"storage": "1Ti"}
    assert templates["farm-prune"]["spec"]["containers"][0]["args"] == ["--keep=5"]
    assert objects["PrometheusRule", "farm"]["metadata"]["labels"] == {"release": "ours"}
    assert '"kubernetes.io/metadata.name": "watch"' in json.dumps(objects["NetworkPolicy", "farm-pushgateway"])
    assert {
        rule["labels"]["namespace"] for rule in objects["PrometheusRule", "farm"]["spec"]["groups"][0]["rules"]
    } == {"gemm"}
    assert objects["AlertmanagerConfig", "farm"]["metadata"]["labels"] == {"release": "ours"}
    assert objects["ServiceAccount", "farm"]["imagePullSecrets"] == [{"name": "ours"}]
    assert objects["NetworkPolicy", "farm-notify"]["spec"]["egress"][0]["ports"] == [{"port": 8065}]
    assert {"name": "FARM_REPORT_URL", "value": "https://gemm.test"} in pod["containers"][0]["env"]
    ingress, (way_in,) = objects["Ingress", "farm-reports"], objects["NetworkPolicy", "farm-reports"]["spec"]["ingress"]
    assert (ingress["spec"]["rules"][0]["host"], ingress["spec"]["ingressClassName"]) == ("gemm.test", "edge")
    assert ingress["metadata"]["annotations"] == {"login": "on"}
    assert ('"front"' in json.dumps(way_in["from"]), way_in["ports"]) == (True, [{"port": 8088}])
