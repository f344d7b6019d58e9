"""A scan on a real cluster of two nodes, both on loopback."""

import os
import re
import tempfile

import psutil
import pytest

import isolated_decode as iso

from ..corpus import FILES, PLAIN
from ..nvdec.conftest import driver_folder as driver_folder
from ..scanning.support import MIXED, lines_of, many_links, start_scan, tar_of, untimed, write_files
from ..support.processes import ROOT, is_gone, run_python, wait_for

NODE = {"num_cpus": 1, "num_gpus": 0, "node_ip_address": "127.0.0.1", "object_store_memory": 100 << 20}

pytestmark = [pytest.mark.timeout(300), pytest.mark.filterwarnings("ignore")]  # Ray leaves files open.


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    # Even with usage statistics off, Ray asks the clouds' metadata servers where it is, unless it finds this.
    home = write_files(tmp_path_factory.mktemp("home"), {"ray_bootstrap_config.yaml": b"max_workers: 1\n"})
    # Not pytest's folder: a socket's path has to be short.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as scratch:
        environment = {
            "HOME": str(home),
            "RAY_TMPDIR": scratch,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # Or it would report that they are off.
            "AWS_EC2_METADATA_DISABLED": "true",
            # On Linux too, this binds to loopback and skips the look for a route to the outside.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            # A lost node is noticed in seconds.
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "0",
        }
        for name, value in environment.items():
            patch.setenv(name, value)
        from ray._private.ray_constants import ENABLE_RAY_CLUSTER
        from ray.cluster_utils import Cluster

        assert not ENABLE_RAY_CLUSTER, "Ray was imported before its environment was set"
        nodes = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
        try:
            nodes.add_node(**NODE)
            yield nodes
        finally:
            nodes.shutdown()


def decoders_on(node):
    (raylet,) = node.all_processes["raylet"]
    found = []
    for process in psutil.Process(raylet.process.pid).children(recursive=True):
        if not is_gone(process.pid) and "isolated_decode_worker" in " ".join(process.cmdline()):
            found.append(process.pid)
    return found


def test_the_records_are_those_of_a_local_scan(client, cluster, tmp_path):
    import pyarrow.parquet

    write_files(tmp_path, {"0.tar": tar_of(*MIXED.items())})
    pyarrow.parquet.write_table(pyarrow.table({"video": list(MIXED.values())}), tmp_path / "0.parquet")
    inputs = [FILES, tmp_path / "0.*", tmp_path / "gone.mp4"]
    on_ray = iso.scan(inputs, client=client, depth="packets", ray=cluster.address)
    assert untimed(on_ray) == untimed(iso.scan(inputs, client=client, depth="packets"))


def test_so_are_the_checks_and_the_measure_and_its_errors(client, cluster):
    options = {"client": client, "checks": "all", "frames": 0, "size": 16}
    measured = options | {"measure": lambda clip: clip.data.sum()}
    assert untimed(iso.scan(FILES, ray=cluster.address, **measured)) == untimed(iso.scan(FILES, **measured))
    with pytest.raises(ZeroDivisionError):
        list(iso.scan(PLAIN, ray=cluster.address, measure=lambda clip: 1 / 0, **options))


def test_the_example_for_ray_data(cluster, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", cluster.address)
    example = (ROOT / "examples/ray_data.py").read_text()
    printed = run_python(example, PLAIN, (broken := FILES / "missing_moov.mp4"), PLAIN)
    assert printed.count(f"8 frames from {PLAIN}") == 2
    assert re.search(rf"0 frames from {re.escape(str(broken))} \S", printed)


def test_a_gpus_worker_serves_one_task_after_another(client, cluster, tmp_path, driver_folder, monkeypatch):
    """The node claims a GPU, and has the stand-in for its driver."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver_folder))
    node = cluster.add_node(**{**NODE, "num_gpus": 1})
    try:
        decoders = set()
        for record in iso.scan(many_links(tmp_path, 6), client=client, device="cuda:1", ray=cluster.address):
            assert (record.status, record.decoder) == ("ok", "nvdec")
            decoders.update(decoders_on(node))
        assert len(decoders) == 1
    finally:
        cluster.remove_node(node)


def test_a_node_that_stops_loses_no_video_and_blames_none(cluster, tmp_path):
    folder, output = many_links(tmp_path / "videos", 600), tmp_path / "scan.jsonl"
    (node,) = cluster.worker_nodes
    with start_scan(folder, "-o", output, "--ray", cluster.address) as scan:
        try:
            wait_for(lambda: output.exists() and len(iso.load_scan(output)) > 50, 120)
            decoders = wait_for(lambda: decoders_on(node), 60)
            assert len(iso.load_scan(output)) < 500
            cluster.remove_node(node, allow_graceful=False)
            assert scan.wait(200) == 0
        finally:
            scan.kill()
    found = [(os.path.basename(line["source"]), line["status"]) for line in lines_of(output)]
    assert found == [(name, "ok") for name in sorted(os.listdir(folder))]
    wait_for(lambda: all(map(is_gone, decoders)))
