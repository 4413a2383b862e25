"""A cluster that grows from no GPU node to two, and loses one. It needs a process with no other Ray in it."""

import contextlib
import io
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.core.generated.autoscaler_pb2 import ClusterConfig, NodeGroupConfig

import ttsray
from tests.projects import ROOT, Project, wait_until
from ttsray.core import tasks
from ttsray.run import gpu, pipeline
from ttsray.run.ray import cluster


def main(folder):
    project = Project(folder, clips=60)
    pipeline._GPU_BATCH_S = (0.6, 0.6)
    os.environ |= {"RIGGED_CUDA": "1", "PYTHONPATH": f"{ROOT}:{os.environ['PYTHONPATH']}"}
    gpu.problem = lambda: None
    small = {"object_store_memory": 200 << 20}
    nodes = Cluster(initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small})
    try:
        ray.init(nodes.address, log_to_driver=False)
        # What an autoscaler tells Ray about the nodes that it could add.
        could_add = ClusterConfig(node_group_configs=[NodeGroupConfig(resources={"CPU": 2, "GPU": 1}, max_count=2)])
        ray._private.worker.global_worker.gcs_client.report_cluster_config(could_add.SerializeToString())
        hold = project.cue("speech-waits", list(project.rows)[3])
        twin = project.rows["twin"] = project.rows[first_id := next(iter(project.rows))] | {"id": "twin"}
        project.waves["twin"] = project.waves[first_id]
        project.rows["lost"] = twin | {"id": "lost", "path": "lost.wav"}
        project.save()
        said, encoded = io.StringIO(), []
        with contextlib.redirect_stderr(said), ThreadPoolExecutor() as threads:
            run = threads.submit(ttsray.prepare, project.manifest, project.out, folder / "recipe.yaml")

            def places():
                assert not run.done() or run.result()
                encoded.extend(project.log().get("speech", []))
                return {where for _, _, where in encoded}

            try:
                wait_until(lambda: places() or "Waiting for a node with a GPU" in said.getvalue())
                assert not places()
                first = nodes.add_node(num_cpus=2, num_gpus=1, **small)
                wait_until(lambda: places() and (project.control / "waiting").exists())
                second = nodes.add_node(num_cpus=2, num_gpus=1, **small)
                wait_until(lambda: len(places()) == 2)
                assert places() == {f"cuda,0,{node.node_id}" for node in (first, second)}
                assert (project.control / "waiting").read_text() == first.node_id
                nodes.remove_node(first, allow_graceful=False)
            finally:
                hold.unlink()
            assert run.result(timeout=240).rows_kept == 61
        project.check({"lost": "audio_missing"})

        # The same dataset from tiny blocks, with every stage spread over two nodes.
        nodes.add_node(num_cpus=1, **small)
        project.on_device = False
        project.save()
        with pytest.MonkeyPatch.context() as patch:
            for name, rows in {"BLOCK_ROWS": 32, "DRIVER_ROWS": 10}.items():
                patch.setattr(tasks, name, rows)
            ttsray.prepare(project.manifest, folder / "parted", folder / "recipe.yaml", progress=False)
        for name in ("data", "rejected.parquet", "flags.parquet"):
            one, parted = (pq.read_table(out / name).sort_by("id") for out in (project.out, folder / "parted"))
            names = [column for column in one.column_names if column != "score"]  # a sum's last bits may differ
            assert len(one) and one.select(names).to_pylist() == parted.select(names).to_pylist(), name

        # This path names another folder in each process, as a node's own disk would.
        os.chdir(folder)
        with pytest.raises(ttsray.UsageError, match="workers cannot see"):
            ttsray.prepare(project.manifest, "/proc/self/cwd/private", folder / "recipe.yaml", progress=False)
        assert not (folder / "private" / "data").exists()
    finally:
        ray.shutdown()
        nodes.shutdown()


if __name__ == "__main__":
    with cluster.loopback_home() as home:
        os.environ["HOME"] = home
        main(Path(sys.argv[1]))
