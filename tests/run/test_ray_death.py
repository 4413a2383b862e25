"""A local Ray that dies. One test has a real one; in the others, a sleeping process stands in for the raylet."""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.projects import ROOT, Project, wait_until
from ttsray.run.noise import no_native_noise

ADVICE = "Ray's logs are in /logs. Finished work is kept: run the same command to go on.\n"
DIED = "Ray stopped in the middle of the run. "
NATIVE_LOG = re.compile(r"\[[\d :,-]+ [A-Z] \d+ \d+\] \w+\.(cc|h):\d+: ")  # Ray's threads write these at any moment

_WITH_A_STAND_IN = """
import os, signal, subprocess, sys, time
from ttsray import TtsrayError
from ttsray.run.ray import death, private

raylet = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
private.vital_processes, private.log_folder = lambda: [raylet], lambda: "/logs"
try:
    with death.DeathWatch() as watch, watch.watching():
        exec(sys.argv[1])
except TtsrayError as error:
    sys.exit(f"Caught: {error}")
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
"""


@pytest.mark.parametrize(
    ("event", "status", "said"),
    [
        ("pass", 0, ""),
        ("raise TtsrayError('another fault')", 1, "Caught: another fault\n"),
        ("os.killpg(0, signal.SIGTERM); time.sleep(600)", 143, f"Stopped by SIGTERM. {ADVICE}"),
        ("raylet.kill(); time.sleep(600)", 1, f"Caught: {DIED}{ADVICE}"),
        ("os._exit(1)", 1, f"Error: {DIED}{ADVICE}"),
    ],
)
def test_each_ending_gets_its_sentence(event, status, said):
    command = [sys.executable, "-c", _WITH_A_STAND_IN, event]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120, start_new_session=True)
    assert (run.returncode, run.stderr) == (status, said)


def test_the_log_lines_of_lost_tasks_are_held_back(capfd):
    lost = "[2026-01-02 03:04:05,678 E 11 12] task_manager.cc:1562: Failed to push error to driver for task 755b\n"
    with no_native_noise():
        os.write(2, f"{lost}something else\n{lost}".encode())
    assert NATIVE_LOG.match(lost) and capfd.readouterr().err == "something else\n"


@pytest.mark.ray
def test_a_run_whose_raylet_is_killed(tmp_path):
    project = Project(tmp_path, clips=2, on_device=False)
    project.cue("speech-waits", next(iter(project.rows)))
    with project.start() as run:
        try:
            wait_until(lambda: (project.control / "waiting").exists())
            next(child for child in psutil.Process(run.pid).children() if child.name() == "raylet").kill()
            errors = run.communicate(timeout=120)[1].splitlines()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    *before, last = (line for line in errors if not NATIVE_LOG.match(line))
    assert run.returncode == 1 and last.startswith(f"Error: {DIED}") and before[-1] == "Computing", errors
    assert Path(last.split(" are in ")[1].split(". ")[0], "raylet.out").exists()


@pytest.mark.ray
def test_nothing_of_ray_outlives_a_killed_run(tmp_path):
    def is_alive(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    project = Project(tmp_path, clips=2, on_device=False)
    project.cue("speech-waits", next(iter(project.rows)))
    with project.start() as run:
        try:
            wait_until(lambda: (project.control / "waiting").exists())
            started = psutil.Process(run.pid).children(recursive=True)
            agents = [process for process in started if "Agent" in "".join(process.cmdline()[:1])]
            for agent in agents:
                agent.suspend()  # or one might notice by itself, in a minute
            run.kill()
            wait_until(lambda: not any(map(is_alive, started)))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
    assert agents
