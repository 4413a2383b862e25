import json
import subprocess
import threading
import time
import types
import uuid

import pytest

from tests.projects import wait_until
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


def test_a_heartbeat_that_lands_after_a_takeover_does_not_bring_the_lease_back(remote, s3_proxy, monkeypatch):
    stalled, released, events = threading.Event(), threading.Event(), []

    def pause(seconds):
        events.append((seconds, name in storage.list_names(f"{remote}/leases")))

    def stall_its_writes(method, path):
        if method == "PUT" and path.endswith(name):
            stalled.set()
            released.wait(30)

    monkeypatch.setattr(lock, "LEASE_S", 0.1)
    monkeypatch.setattr(lock, "time", types.SimpleNamespace(sleep=pause))
    with lock.hold(remote, remote) as first:
        (name,) = storage.list_names(f"{remote}/leases")
        s3_proxy.refuses = stall_its_writes
        assert stalled.wait(30)
        with lock.hold(remote, remote) as second:
            assert events[-1] == (60, False), "it waits out the first run's retries, after ending its claim"
            released.set()
            wait_until(lambda: any(storage.stat(f"{remote}/{place}/{name}") for place in ("leases", "beats")))
            second()
            with pytest.raises(TtsrayError, match="taken over"):
                first()
    assert [*storage.list_names(f"{remote}/leases"), *storage.list_names(f"{remote}/beats")] == []


def test_a_run_of_the_last_release_keeps_its_lease(remote, monkeypatch):
    def beat(_):
        holder = {"host": "elsewhere", "pid": 1, "beat": time.time_ns()}
        storage.write_bytes(f"{remote}/leases/old", json.dumps(holder).encode())

    beat(0)
    monkeypatch.setattr(lock, "time", types.SimpleNamespace(sleep=beat))
    with pytest.raises(TtsrayError, match="Another run"), lock.hold(remote, remote):
        pass
