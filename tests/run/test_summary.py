"""What a run says at its end."""

import re
from unittest import mock

from tests.in_process import run_in_process
from tests.projects import Project
from ttsray.run.batch_table import Stopwatch
from ttsray.run.summary import time_lines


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
    line = r"Start-up and reading took \d+ s. Workers spent \d+ s decoding, \d+ s in models, .*\d+ s writing\."
    assert re.search(line, str(quick_project.prepare()))
    assert "Workers" not in str(quick_project.prepare())


def test_a_run_that_changes_nothing_still_names_the_flags(tmp_path, monkeypatch):
    run_in_process(monkeypatch, report=True)
    project = Project(tmp_path, clips=2, on_device=False)
    project.add(text="a" * 300)
    first, second = (str(project.prepare()) for _ in range(2))
    assert "Nothing had changed" in second
    assert re.findall("flagged: .*", second) == re.findall("flagged: .*", first) != []
