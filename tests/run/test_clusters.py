import fnmatch
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pyarrow.parquet as pq
import pytest
import yaml
from typer.main import get_command

import ttsray
from tests.ports import free_port
from tests.projects import ROOT, Project, by_id, find_problems, wait_until
from tests.toy_steps import toy_value
from ttsray.cli.app import app
from ttsray.core import storage
from ttsray.run.ray import cluster
from ttsray.store.dataset import open_dataset


@pytest.mark.ray
def test_a_job_waits_for_gpu_nodes_grows_with_them_and_outlives_one(tmp_path):
    command = [sys.executable, "-m", "tests.cluster_scenario", tmp_path]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-4000:]


@pytest.mark.ray
def test_ray_job_submit(tmp_path, small_chatterbox_models):
    ports = {name: free_port() for name in ("port", "dashboard-port", "dashboard-agent-listen-port")}
    bin_folder = Path(sys.executable).parent
    manifest = "ttsray/sample/metadata.csv"  # relative, so it is read from the uploaded folder
    job = tmp_path / "job"  # a checkout, with a step of the user's that imports its neighbour
    for name in ("ttsray", "jobs"):
        shutil.copytree(ROOT / name, job / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "tests/toy_steps.py", job / "neighbour.py")
    (job / "my_steps.py").write_text("import neighbour\nclass Mine(neighbour.Toy): pass\n")
    own = [f"--set=own.{setting}" for setting in ("kind=my_steps:Mine", "makes=heard", "rate=22050")]
    with cluster.loopback_home() as home:
        env = os.environ | {"HOME": home, "PATH": f"{bin_folder}:{os.environ['PATH']}"}
        env["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"] = "0"
        start = [bin_folder / "ray", "start", "--head", "--block", "--num-cpus=1", "--dashboard-host=127.0.0.1"]
        start += [f"--ray-client-server-port={free_port()}", *(f"--{name}={port}" for name, port in ports.items())]
        log = tmp_path / "head.log"

        def submit(*arguments):
            address = f"http://127.0.0.1:{ports['dashboard-port']}"
            command = [bin_folder / "ray", "job", "submit", "--address", address, "--working-dir", ".", "--", "python"]
            return subprocess.run([*command, *arguments], cwd=job, env=env, capture_output=True, text=True, timeout=300)

        with log.open("w") as file, subprocess.Popen(start, env=env, stdout=file, stderr=file) as head:
            try:
                wait_until(lambda: "--block" in log.read_text() or head.poll() is not None)
                prepare = ["jobs/prepare.py", manifest, *own, "--models", small_chatterbox_models, "--json", "--out"]
                done = submit(*prepare, tmp_path / "out")
                refused = submit(*prepare, "out")
            finally:
                head.send_signal(signal.SIGTERM)
    assert done.returncode == 0, done.stdout + done.stderr + log.read_text()
    (figures,) = (json.loads(line) for line in done.stdout.splitlines() if line.startswith('{"rows_in"'))
    rows = pq.read_table(tmp_path / "out" / "data").to_pylist()
    assert figures["rows_encoded"] == len(rows) == 24
    assert [row["heard"] for row in rows] == [toy_value(0, [round(row["duration_s"] * 22_050)]) for row in rows]
    assert refused.returncode == 1 and "would vanish" in refused.stdout


def test_sources_audio_and_dataset_on_a_store_that_refuses_three_requests_in_ten(
    tmp_path, ray_session, s3_bucket, s3_proxy, forbid_ray
):
    project = Project(tmp_path, clips=8, on_device=False)
    corpus, out = f"{s3_bucket}/corpus", f"{s3_bucket}/dataset"

    def prepare(*changed, throttled=0):
        project.save()
        for path in changed:
            storage.write_bytes(f"{corpus}/{path.name}", path.read_bytes())
        s3_proxy.throttle(throttled)
        options = {"pt": "clips", "allow_shrink": True, "progress": False}
        summary = ttsray.prepare(f"{corpus}/list.jsonl", out, tmp_path / "recipe.yaml", **options)
        s3_proxy.throttle(0)
        fs, path = storage.filesystem(f"{out}/data")
        assert by_id(pq.read_table(path, filesystem=fs)) == project.expected()
        assert set(storage.list_names(f"{out}/pt")) == {f"{id}.pt" for id in project.rows}
        assert find_problems(open_dataset(out)) == [] and "Warning" not in str(summary)
        return summary

    assert prepare(project.manifest, *map(project.audio, project.rows), throttled=0.3).rows_encoded == 8
    assert {"GET", "HEAD", "PUT"} <= set(+s3_proxy.refused)
    forbid_ray()
    edited, removed, *_ = project.rows
    project.rows[edited]["text"] = "edited."
    del project.rows[removed]
    assert prepare(project.manifest).rows_encoded == 0


def test_cluster_file_fits_rays_schema_and_the_tested_versions():
    import ray

    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    jsonschema.validate(config, json.loads((Path(ray.__file__).parent / "autoscaler" / "ray-schema.json").read_text()))
    types = config["available_node_types"]
    assert types[config["head_node_type"]]["resources"] == {"CPU": 0}
    assert sum(node.get("max_workers", 0) for node in types.values()) <= config["max_workers"]
    assert f"ray=={config['docker']['image'].split(':')[1].split('-')[0]}" in (ROOT / "constraints.txt").read_text()
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())


def test_the_head_may_launch_each_kind_of_worker():
    config, template = (yaml.safe_load((ROOT / name).read_text()) for name in ("cluster.yaml", "jobs/aws-roles.yaml"))
    made = {name: resource["Properties"] for name, resource in template["Resources"].items()}
    roles = {
        has["InstanceProfileName"]: has["Roles"][0]["Ref"] for has in made.values() if "InstanceProfileName" in has
    }
    nodes = {name: node["node_config"] for name, node in config["available_node_types"].items()}
    head = nodes.pop(config["head_node_type"])
    (policy,) = made[roles[head["IamInstanceProfile"]["Name"]]]["Policies"]
    allowed = {rule["Action"]: rule["Resource"] for rule in policy["PolicyDocument"]["Statement"]}
    for node in nodes.values():
        assert allowed["iam:PassRole"] == {"Fn::GetAtt": [roles[node["IamInstanceProfile"]["Name"]], "Arn"]}
        parameter = node["ImageId"].replace("resolve:ssm:", "arn:aws:ssm:*::parameter")
        assert node["ImageId"] == head["ImageId"] and fnmatch.fnmatch(parameter, allowed["ssm:GetParameters"])


def test_a_job_uploads_no_corpus_or_dataset_from_the_checkout(tmp_path):
    from ray._private.runtime_env.packaging import create_package

    folder, kept = tmp_path / "checkout", {".gitignore", "tests/released/cut/data/a"}
    for name in {"corpus/a", "data/a", "chatterbox-data/a", "models/a"} | kept:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((ROOT / ".gitignore").read_bytes())
    create_package(str(folder), tmp_path / "job.zip", include_gitignore=True)
    assert {name for name in zipfile.ZipFile(tmp_path / "job.zip").namelist() if not name.endswith("/")} == kept


@pytest.mark.parametrize("schedule", ["crontab", "cronjob.yaml"])
def test_the_schedules_use_options_that_exist(schedule):
    text = (ROOT / "jobs" / schedule).read_text()
    if schedule == "crontab":
        arguments = shlex.split(text.split("-- ttsray update")[1].split(">")[0])
    else:
        arguments = yaml.safe_load(text)["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["args"][2:]
    parsed = get_command(app).commands["update"].make_context("update", arguments).params
    assert (parsed["device"], parsed["max_rejected"]) == ("cuda", 0.05)
