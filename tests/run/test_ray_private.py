"""The private names that ttsray takes from Ray: they still mean what they did, and no run depends on them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import ttsray
from tests.projects import ROOT, Project
from ttsray.run.ray import private


def test_the_private_names_still_mean_what_they_did(ray_session):
    from ray._private import ray_constants, services, state, worker
    from ray._private.authentication import authentication_token_setup

    assert callable(authentication_token_setup.ensure_token_if_auth_enabled)
    assert callable(state.state.get_max_resources_from_cluster_config)
    private.ensure_token()
    assert (Path.home() / ".ray" / "auth_token").exists()
    assert private.started_here() and private.autoscaler_ceiling() == {}
    assert (Path(private.log_folder()) / "raylet.out").exists()
    assert [Path(process.args[0]).name for process in private.vital_processes()] == ["raylet", "gcs_server"]
    # Setting a name that Ray no longer reads would raise nothing.
    assert "ray_constants.ENABLE_RAY_CLUSTER" in Path(services.__file__).read_text("utf-8")
    assert ray_constants.ENABLE_RAY_CLUSTER is False
    assert re.search(r"if (not )?_worker_logs_enabled", Path(worker.__file__).read_text("utf-8"))


def test_no_other_file_uses_a_private_name():
    sources = {file.name: file.read_text("utf-8") for file in Path(ttsray.__file__).parent.rglob("*.py")}
    is_private = re.compile(r"(?<!\.)\bray(\.\w+)*\._|from ray[\w.]* import .*\b_")
    assert [name for name, source in sources.items() if is_private.search(source)] == ["private.py"]
    assert "ray.data" not in sources["private.py"]


_WITHOUT_PRIVATE_NAMES = """
import builtins
from ttsray.cli.app import main

def refuse(name, globals=None, *arguments, real=builtins.__import__, **options):
    if name.startswith("ray._") and (globals or {}).get("__name__", "").startswith("ttsray"):
        print("refused", name)
        raise ImportError(name)
    return real(name, globals, *arguments, **options)

builtins.__import__ = refuse
main()
"""


@pytest.mark.ray
def test_a_run_goes_on_where_ray_has_none_of_them(tmp_path):
    project = Project(tmp_path, clips=2, on_device=False)
    command = [sys.executable, "-c", _WITHOUT_PRIVATE_NAMES, *project.arguments()]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    assert "refused ray._private.worker" in run.stdout
    project.check()
