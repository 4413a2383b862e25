import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import soundfile

from tests.projects import Project, snapshot
from ttsray.cli.app import main
from ttsray.run.ray import cluster

# Loaded by every Python process of the run. It stops the call as well as noting it.
_WATCH_NETWORK = """
import os, sys
def watch(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    with open(os.environ["WATCH_LOG"], "a") as log:
        print(host, file=log)
    if host not in ("127.0.0.1", "::1", "localhost"):
        raise OSError("not loopback")
sys.addaudithook(watch)
open(os.environ["WATCH_LOG"], "a").write("started\\n")
"""


@pytest.mark.ray
def test_a_local_run_with_bad_rows_is_quiet_complete_and_stays_on_loopback(tmp_path):
    project = Project(tmp_path, clips=3)
    for id in ("../../up", "/etc/abs", "a/b", "a%2Fb", "Case", "case", "x" * 300, ".hidden"):
        project.add(id)
    bad = {"silent": np.zeros(8000), "too_short": np.full(220, 0.1), "not_finite": np.full(8000, np.nan)}
    bad["too_long"] = np.zeros(601 * 16_000)
    for reason, samples in bad.items():
        soundfile.write(project.audio(project.add(reason)), samples, 16_000, subtype="FLOAT")
    project.audio(project.add("audio_missing")).unlink()
    project.audio(project.add("audio_unreadable")).write_text("words, not audio")
    project.add("empty_text", text=" ")
    rejected = [*bad, "audio_missing", "audio_unreadable", "empty_text"]
    project.rows["duplicate_id"] = project.rows["Case"] | {"text": "the second row loses."}

    for id in ("case", "a/b"):  # Ray holds back the second notice of a death, and prints it on shutting down
        project.cue("speech-dies-once", id)
    (tmp_path / "sitecustomize.py").write_text(_WATCH_NETWORK)
    env = {k: v for k, v in os.environ.items() if k not in cluster.LOOPBACK_ENV and not k.startswith("AWS_")}
    env |= {"PYTHONPATH": str(tmp_path), "WATCH_LOG": str(tmp_path / "hosts")}
    env["HOME"] = str(tmp_path)  # of a user who has never run Ray
    with project.start("--pt", "clips", "--json", env=env) as run:
        output, errors = run.communicate(timeout=300)
    assert run.returncode == 0, errors

    assert output.startswith("{"), output
    figures = json.loads(output)
    assert [figures[f"rows_{what}"] for what in ("in", "kept", "rejected", "encoded")] == [19, 11, 8, 11]
    assert project.published() == project.expected(without=[*rejected, "duplicate_id"])
    rows = pq.read_table(project.out / "rejected.parquet").to_pylist()
    assert [(row["line"], row["reason"]) for row in rows] == list(enumerate([*rejected, "duplicate_id"], 12))
    names = [path.relative_to(project.out / "pt").as_posix().lower() for path in tmp_path.rglob("*.pt")]
    assert len(set(names)) == 11 and not any("/" in name or name.startswith(".") for name in names)

    ours = r"\d+/\d+ clips|Kept|Rejected|In |  |Some rows are too long|(Read|Find|Look|Start|Load|Compar|Writ)ing "
    assert [line for line in errors.splitlines() if not re.match(ours, line)] == []
    assert "Starting Ray\n" in errors and "Loading the models" in errors
    hosts = (tmp_path / "hosts").read_text().split()
    assert hosts.count("started") > 4 and set(hosts) <= {"started", "127.0.0.1", "::1", "localhost"}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--recipe", "chatterbx"], 2, "chatterbox-turbo"),
        (["--set", "speech.sise=3"], 2, "There is no setting speech.sise"),
        (["--set", "audio.max_duration_s=long"], 2, "audio.max_duration_s cannot be 'long'"),
        (["--set", "text.model=nowhere.json"], 2, "nowhere.json does not exist"),
        (["--recipe", "chatterbox", "--models", "."], 2, "has no ve.safetensors"),
        (["--pt", "rows"], 2, "clips, shards"),
        (["--max-rejected", "5"], 2, "from 0 to 1"),
        (["--out", "corpus"], 2, "files that ttsray did not write"),
        (["--out", "recipe.yaml"], 2, "is a file"),
        (["--out", "recipe.yaml/x"], 2, "cannot be written"),
        (["--set", "audio.max_duration_s=2020-13-45"], 2, "no number"),
        (["--set", "audio.min_duration_s=5"], 1, "No row is usable"),
    ],
)
def test_a_mistake_gets_a_sentence_before_ray_starts(tmp_path, monkeypatch, capsys, arguments, status, message):
    project = Project(tmp_path, clips=2)
    monkeypatch.chdir(tmp_path)
    arguments = project.arguments(*arguments)
    before = snapshot(tmp_path)
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == status and message in capsys.readouterr().err
    assert status == 1 or snapshot(tmp_path) == before


def test_help_imports_nothing_heavy():
    code = "import sys, ttsray.cli.app; print(*{'torch', 'ray', 'pyarrow', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []


def test_an_address_where_nothing_listens_is_refused_at_once(tmp_path):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with Project(tmp_path, clips=1).start("--address", f"127.0.0.1:{ours.getsockname()[1]}") as run:
            _, errors = run.communicate(timeout=120)
    assert run.returncode == 2 and "Could not join" in errors
