"""One run at a time on a dataset. A run that died holds no lock."""

import contextlib
import fcntl
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator

import psutil

from ttsray.core import storage
from ttsray.core.errors import TtsrayError

HEARTBEAT_S = 5.0
LEASE_S = 60.0


def _refusal(out: str) -> TtsrayError:
    return TtsrayError(f"Another run is writing {out}. Wait for it to end, or stop it.")


def hold(out: str, folder: str) -> contextlib.AbstractContextManager[Callable[[], None]]:
    """Lock ``out``, using files in ``folder``. Yields a check that raises if the lock has been lost since."""
    return _lease(out, folder) if storage.is_remote(out) else _file_lock(out, folder)


@contextlib.contextmanager
def _file_lock(out: str, folder: str) -> Iterator[Callable[[], None]]:
    os.makedirs(folder, exist_ok=True)
    with open(f"{folder}/lock", "a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _refusal(out) from None
        yield lambda: None  # the kernel keeps it until this process ends


@contextlib.contextmanager
def _lease(out: str, folder: str) -> Iterator[Callable[[], None]]:
    """Object stores have no locks. Each run writes its claim first and looks for others second, so of two that start
    together at least one sees the other. The heartbeat is another object: a late one cannot bring a claim back."""
    name = uuid.uuid4().hex
    claim, beat = _places(folder, name)
    ended, lost = threading.Event(), threading.Event()

    def check() -> None:
        if lost.is_set() or not storage.stat(claim):
            lost.set()
            raise TtsrayError(f"This run stalled, and another one has taken over {out}.")

    def keep_beating() -> None:
        while not ended.wait(HEARTBEAT_S):
            with contextlib.suppress(OSError):  # the next commit reports a lasting fault, or a takeover
                storage.write_bytes(beat, uuid.uuid4().bytes)

    storage.write_bytes(claim, json.dumps({"host": _host(), "pid": os.getpid(), "retry_s": storage.retry_s()}).encode())
    heart = threading.Thread(target=keep_beating, daemon=True)
    heart.start()
    try:
        for other in set(storage.list_names(f"{folder}/leases")) - {name}:
            _take_over(out, *_places(folder, other))
        yield check
    finally:
        ended.set()
        heart.join()
        with contextlib.suppress(OSError):  # the next run takes over a claim that is left
            storage.delete(claim)
            storage.delete(beat)


def _places(folder: str, name: str) -> tuple[str, str]:
    return f"{folder}/leases/{name}", f"{folder}/beats/{name}"


def _take_over(out: str, claim: str, beat: str) -> None:
    """End another run's claim, or raise if that run is alive."""
    wait_s = 0
    if written := _read(claim):
        holder = json.loads(written)
        if holder["host"] != _host() or psutil.pid_exists(holder["pid"]):
            # Watch for a heartbeat, so that no two machines' clocks have to agree. Only the pauses count as silence:
            # while the store is slow to answer us, it may not be answering the holder.
            first, pause_s = (written, _read(beat)), HEARTBEAT_S / 5
            for _ in range(round(LEASE_S / pause_s)):
                time.sleep(pause_s)
                if not (written := _read(claim)):
                    break
                if (written, _read(beat)) != first:  # the first release beats in the claim itself
                    raise _refusal(out)
            else:
                wait_s = holder.get("retry_s", 0)
    storage.delete(claim)
    storage.delete(beat)
    time.sleep(wait_s)  # a holder that only stalled may still be retrying a write that it began before


def _read(location: str) -> bytes | None:
    try:
        return storage.read_bytes(location)
    except FileNotFoundError:
        return None


def _host() -> str:
    return f"{socket.gethostname()} {psutil.Process(1).create_time():.0f}"  # containers can share a host name
