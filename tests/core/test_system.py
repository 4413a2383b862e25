import os
import subprocess
import sys

from ttsray.core.system import usable_cores


def test_cores_are_counted_where_there_is_no_affinity(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    assert usable_cores() == os.cpu_count()


def test_on_windows_the_command_says_one_sentence():
    program = "import sys; sys.modules['fcntl'] = None; import ttsray.cli.app"
    (line,) = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr.splitlines()
    assert "WSL" in line
