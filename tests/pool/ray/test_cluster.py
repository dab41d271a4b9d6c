"""Submits to clusters made with `ray start`. Their GPUs are faked inside torch; the rest is real."""

import json
from contextlib import closing

import psutil
import pytest

from tests.support.clusters import RayCluster, require_no_network
from tests.support.commands import KERNELS, fake_gpus, journal_has, read_summary, run_farm, start_farm, wait_until
from tests.support.kernels import WAIT

pytestmark = pytest.mark.cluster
SUITE = "cases: [{m: 21..26, n: 8, k: 8}]"


@pytest.fixture(scope="module")
def cluster():
    with closing(RayCluster()) as cluster:
        head = ["--num-cpus=0", "--num-gpus=2", "--labels=farm/arch=gfx942"]
        # The head's second card is not what its label says.
        cluster.add_node(*head, env=fake_gpus("gfx942", "gfx90a") | {"FARM_HOST": "labelled"})
        cluster.add_node("--num-cpus=1", "--num-gpus=1", env=fake_gpus("gfx1201") | {"FARM_HOST": "bare"})
        yield cluster


@pytest.mark.xdist_group("cluster")
def test_nodes_lists_labelled_and_probed_archs(cluster):
    done = run_farm("nodes", "--address", "auto", "--json", env=cluster.env)
    assert done.exit_code == 0, done.output
    nodes = map(json.loads, done.stdout.splitlines())
    assert sorted((node["host"], node["arch"], node["devices"], node["found_by"]) for node in nodes) == [
        ("bare", "cpu", 1, "probe"),
        ("bare", "gfx1201", 1, "probe"),
        ("labelled", "gfx942", 2, "label"),
    ]


@pytest.mark.xdist_group("cluster")
def test_a_node_is_picked_by_the_name_that_its_results_have_and_its_odd_card_stays_unqualified(cluster, write):
    flags = ["--suite", write("s.yaml", SUITE), "--node", "labelled", "--no-timing", "--out", "run"]
    done = run_farm("qualify", *flags, "--address", "auto", env=cluster.env)
    cards = [(one["device"], one["verdict"]) for one in read_summary("run")["qualification"]]
    assert (done.exit_code, cards) == (3, [("labelled/0000:c1:00", "good")]), done.output
    assert "only 1 of 2 devices ran the whole suite" in done.stdout


@pytest.mark.xdist_group("cluster")
def test_with_farm_address_set_a_bare_submit_goes_to_the_cluster(cluster, write):
    arguments = ["--suite", write("s.yaml", SUITE), "--arch", "gfx942,navi4,gfx950", "--rotating", 1, "--out", "run"]
    done = run_farm("submit", *arguments, env=cluster.env | {"FARM_ADDRESS": cluster.address})
    summary = read_summary("run")
    assert {(result["arch"], result["verdict"], result["device"]) for result in summary["results"]} == {
        ("gfx942", "passed", "labelled/0000:c1:00"),
        ("gfx1201", "passed", "bare/0000:c1:00"),
        ("gfx950", "not_run", None),
    }, done.output
    assert (done.exit_code, summary["simulated"]) == (3, False)
    assert "no gfx950 device (it has: cpu, gfx1201, gfx942); start a node with" in done.stdout


@pytest.mark.xdist_group("faults")
def test_a_late_node_gets_work_a_dead_ones_case_moves_and_a_dead_head_ends_in_exit_3(write):
    suite = write("s.yaml", f"cases: [{{name: first, size: [99, 8, 8]}}, {{name: gated, size: [{WAIT}, 8, 8]}}]")
    stand_in = ["--num-cpus=0", "--num-gpus=1", "--labels=farm/arch=gfx950,farm/stand-in=true"]
    with closing(RayCluster()) as cluster:
        # Ray's driver gives a dead head a minute by default.
        head = cluster.add_node("--num-cpus=0", env={"RAY_gcs_rpc_server_reconnect_timeout_s": "3"})
        arguments = ["--suite", suite, "--arch", "gfx950", "--kernel", f"{KERNELS}:by_m", "--no-timing", "--out", "run"]
        env = cluster.env | {"RAY_gcs_rpc_server_reconnect_timeout_s": "3"}
        submit = start_farm("submit", *arguments, "--address", "auto", "--wait-for-nodes", "3m", env=env)
        try:
            first = cluster.add_node(*stand_in)
            wait_until(lambda: len(list(cluster.home.glob("waiting-*"))) == 1)
            cluster.add_node(*stand_in)
            wait_until(lambda: journal_has("run", "device_ready", times=2))
            first.kill_all()
            wait_until(lambda: len(list(cluster.home.glob("waiting-*"))) == 2)
            head.kill_all()
            submit.finish()
        finally:
            submit.kill_all()
    summary = read_summary("run")
    assert submit.exit_code == 3, submit.output
    assert [result["verdict"] for result in summary["results"]] == ["passed", "not_run"]
    assert summary["simulated"]
    assert any("lost a device" in notice for notice in summary["notices"])


@pytest.fixture(scope="module")
def stand_ins():
    with closing(RayCluster()) as cluster:
        labels = "--labels=farm/arch=gfx942,farm/stand-in=true,farm/host="
        cluster.nodes = [
            cluster.add_node("--num-cpus=0", f"--num-gpus={gpus}", labels + host)
            for host, gpus in (("well", 1), ("sick", 2))
        ]
        yield cluster


def submit_to(cluster, suite, kernel, *flags):
    where = ["--address", "auto", "--arch", "gfx942", "--no-timing"]
    return start_farm("submit", "--suite", suite, "--kernel", f"{KERNELS}:{kernel}", *where, *flags, env=cluster.env)


@pytest.mark.xdist_group("stand-ins")
def test_a_sick_host_is_blamed_and_takes_no_more_work(stand_ins, write):
    suite = write("s.yaml", "cases: [{m: 1..150, n: 4, k: 4}]")
    done = submit_to(stand_ins, suite, "by_device", "--out", "run").finish()
    results = read_summary("run")["results"]
    assert {(r["verdict"], r["blame"], r["culprit"], r["device"].split("/")[0]) for r in results} == {
        ("passed", None, None, "well"),
        ("mismatch", "host", "sick", "sick"),
    }, done.output


@pytest.mark.xdist_group("stand-ins")
def test_a_frozen_workers_case_moves_and_two_submits_both_finish(stand_ins, write):
    gated = write("gated.yaml", f"cases: [{{size: [{WAIT}, 8, 8]}}]")
    first = submit_to(stand_ins, gated, "by_m", "--workers", 1, "--node-timeout", 8, "--out", "first")
    (mark,) = wait_until(lambda: list(stand_ins.home.glob("waiting-*")))
    second = submit_to(stand_ins, write("s.yaml", SUITE), "right", "--out", "second")
    child = psutil.Process(int(mark.name.partition("-")[2]))
    child.parent().suspend()
    child.suspend()
    (stand_ins.home / "open").touch()
    assert (first.finish().exit_code, second.finish().exit_code) == (0, 0), first.output + second.output
    assert "did not answer for 8 s" in first.stdout
    wait_until(lambda: not any(p.name() == "sleep" for node in stand_ins.nodes for p in node.survivors()), timeout_s=30)


def test_a_cluster_that_is_not_there_is_exit_3_with_the_cause(write):
    require_no_network()
    done = run_farm("submit", "--suite", write("s.yaml", SUITE), "--arch", "gfx942", "--address", "127.0.0.1:1")
    assert done.exit_code == 3
    assert "cannot reach the Ray cluster at '127.0.0.1:1': ConnectionRefusedError" in done.stdout
    assert "Traceback" not in done.output


def test_partitions_that_share_a_pci_address_are_told_apart_within_a_node_and_between_pods(write):
    partitions = {"FAKE_GPU_PARTITIONS": "1", "FARM_HOST": "box"}
    with closing(RayCluster()) as cluster:
        for gpus in (2, 1):
            options = ["--num-cpus=0", f"--num-gpus={gpus}", "--labels=farm/arch=gfx942"]
            cluster.add_node(*options, env=fake_gpus(*["gfx942"] * gpus) | partitions)
        flags = ["--suite", write("s.yaml", SUITE), "--arch", "gfx942", "--no-timing", "--out", "run"]
        done = run_farm("qualify", *flags, "--address", "auto", env=cluster.env)
    cards = read_summary("run")["qualification"]
    assert (done.exit_code, [(one["verdict"], one["cases_run"]) for one in cards]) == (0, [("good", 6)] * 3), (
        done.output
    )
    assert [result["timing"] for result in read_summary("run")["results"]] == [None] * 6, "--no-timing was lost"
