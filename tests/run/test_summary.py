"""What a run says at its end."""

import re
from unittest import mock

from tests.in_process import run_in_process
from tests.projects import Project
from ttsray.run.batch_table import Stopwatch
from ttsray.run.summary import time_lines
from ttsray.steps import Column, Step


def test_an_inner_activity_is_not_counted_twice():
    watch = Stopwatch()
    with mock.patch("time.monotonic", side_effect=[0, 1, 4, 10]), watch.timing("decoding"), watch.timing("steps"):
        watch.spend("waiting", 99)
    assert (watch.spent_s, watch.work_s) == ({"waiting": 99, "steps": 3, "decoding": 7}, 10)


def test_idle_actors_get_advice():
    spent_s = {"decoding": 500, "models": 200, "writing": 50}
    assert len(time_lines(3, spent_s | {"waiting": 40})) == 1
    assert "75% of the time. Add CPUs: it takes 3 cores" in time_lines(3, spent_s | {"waiting": 600})[1]


def test_only_a_run_that_computes_tells_its_time(quick_project):
    quick_project.on_device = True
    line = r"Reading the sources took \d+ s. Workers spent \d+ s decoding, \d+ s in models, .*\d+ s writing\."
    assert re.search(line, str(quick_project.prepare()))
    assert "Workers" not in str(quick_project.prepare())


def test_a_run_that_changes_nothing_still_names_the_flags(tmp_path, monkeypatch):
    run_in_process(monkeypatch, report=True)
    project = Project(tmp_path, clips=2, on_device=False)
    project.add(text="a" * 300)
    first, second = (str(project.prepare()) for _ in range(2))
    assert "Nothing had changed" in second
    assert re.findall("flagged: .*", second) == re.findall("flagged: .*", first) != []


def test_an_update_says_what_changed(quick_project):
    project = quick_project
    assert "changed" not in str(project.prepare(shard_mb=0.01))
    gone, relabelled, both, edited, *_ = project.rows
    del project.rows[gone]
    project.add(), project.add(), project.add()
    project.rows[relabelled]["speaker"] = "ben"
    project.rows[both] |= {"speaker": None, "text": "other."}
    project.record(edited)
    lines = str(project.prepare()).splitlines()
    assert lines[1] == "Clips changed: 3 added, 1 removed, 2 relabelled, 1 with a new text."
    project.first_id = 2  # every row is written again, with the same labels
    assert "Clips changed" not in str(project.prepare())


class Labels(Step):
    is_quick = True

    def inputs(self):
        return ["id"]

    def outputs(self):
        return [Column("speaker", "string")]

    def load(self, files, device):
        return lambda batch: {"speaker": [f"voice_{min(int(id[4:]) - 4000, 6)}" for id in batch["id"]]}


def test_labels_that_a_step_gave_are_named_with_their_time(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    summary = Project(tmp_path, clips=14, on_device=False).prepare(settings=[f"labels.kind={__name__}:Labels"])
    assert re.search(r"\nSpeakers: voice_6 \(2 s\), (voice_\d \(0 s\), ){4}and 2 more \(\d s\)\.\n", str(summary))
