import json
import subprocess
import uuid

import pytest

from ttsray import TtsrayError
from ttsray.core import storage
from ttsray.store import lock


@pytest.fixture
def remote(s3_bucket, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_S", 0.1)
    return f"{s3_bucket}/{uuid.uuid4().hex}"


@pytest.mark.parametrize("where", ["tmp_path", "remote"])
def test_a_second_run_is_refused_until_the_first_ends(request, where):
    out = str(request.getfixturevalue(where))
    with lock.hold(out, out) as check:
        with pytest.raises(TtsrayError, match="Another run"), lock.hold(out, out):
            pass
        check()
    with lock.hold(out, out) as check:
        check()


@pytest.mark.parametrize("same_host", [True, False])
def test_a_dead_runs_lease_is_taken_over(remote, monkeypatch, same_host):
    with subprocess.Popen(["true"]) as dead:
        pass
    monkeypatch.setattr(lock, "LEASE_S", 3600 if same_host else 0.3)
    holder = {"host": lock._host() if same_host else "elsewhere", "pid": dead.pid, "beat": 1}
    storage.write_bytes(f"{remote}/leases/dead", json.dumps(holder).encode())
    with lock.hold(remote, remote):
        assert storage.stat(f"{remote}/leases/dead") is None


def test_a_run_that_was_taken_over_commits_no_more(remote, monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_S", 3600)
    with lock.hold(remote, remote) as check:
        storage.delete_folder(f"{remote}/leases")
        with pytest.raises(TtsrayError, match="taken over"):
            check()
