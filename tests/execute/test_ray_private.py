"""These fail when Ray moves one of the private names that ttsray leans on."""

import re
from pathlib import Path

import ttsray
from ttsray.execute import ray_private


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


def test_no_other_file_uses_a_private_name():
    files = Path(ttsray.__file__).parent.rglob("*.py")
    private = re.compile(r"\bray(\.\w+)*\._|from ray[\w.]* import .*\b_")
    assert [file.name for file in files if private.search(file.read_text("utf-8"))] == ["ray_private.py"]
