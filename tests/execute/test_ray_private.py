"""These fail when Ray moves one of the private names that ttsray leans on."""

import re
from pathlib import Path

import ttsray
from ttsray.execute import ray_private
from ttsray.execute.progress import Progress
from ttsray.execute.workers import Workers


def test_the_private_names_still_mean_what_they_did(ray_session):
    from ray._private import ray_constants, services, worker

    ray_private.ensure_token()
    assert (Path.home() / ".ray" / "auth_token").exists()
    assert ray_private.started_here() and ray_private.autoscaler_ceiling() == {}
    assert (Path(ray_private.log_folder()) / "raylet.out").exists()
    assert [Path(process.args[0]).name for process in ray_private.vital_processes()] == ["raylet", "gcs_server"]
    # Setting a name that Ray no longer reads would raise nothing.
    assert "ray_constants.ENABLE_RAY_CLUSTER" in Path(services.__file__).read_text("utf-8")
    assert ray_constants.ENABLE_RAY_CLUSTER is False
    assert re.search(r"if (not )?_worker_logs_enabled", Path(worker.__file__).read_text("utf-8"))


def test_a_job_is_paced_and_its_grant_is_rounded_up(ray_session, monkeypatch):
    from ray.data import ExecutionResources
    from ray.data._internal.cluster_autoscaler import RateBasedClusterAutoscaler
    from ray.data._internal.execution import streaming_executor_state as state

    from ttsray.execute import pace

    seen, step = set(), pace.Pace.on_execution_step

    def watch(self, executor):
        seen.add((executor._resource_manager.get_global_limits().cpu, state.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S))
        step(self, executor)

    grant = ExecutionResources(cpu=1.983, gpu=0, object_store_memory=1e9, memory=1e9)
    monkeypatch.setattr(RateBasedClusterAutoscaler, "get_total_resources", lambda _: grant)
    monkeypatch.setattr(pace.Pace, "on_execution_step", watch)
    with Workers(None, None, Progress(False)) as workers:
        assert len(list(workers.results(workers.read(["one", "two"])))) == 2
    assert seen == {(2, pace.ROUND_S)}
    assert Path(state.__file__).read_text("utf-8").count("WAIT_FOR_TASK_COMPLETION_TIMEOUT_S") > 1


def test_no_other_file_uses_a_private_name():
    files = Path(ttsray.__file__).parent.rglob("*.py")
    private = re.compile(r"\bray(\.\w+)*\._|from ray[\w.]* import .*\b_")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["ray_private.py"]
