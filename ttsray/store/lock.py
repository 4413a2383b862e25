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
    """Object stores have no locks. Each run announces itself first and looks for others second, so of two that start
    together at least one sees the other."""
    name = uuid.uuid4().hex
    own = f"{folder}/leases/{name}"
    ended, lost = threading.Event(), threading.Event()

    def announce() -> None:
        storage.write_bytes(own, json.dumps({"host": _host(), "pid": os.getpid(), "beat": time.time_ns()}).encode())

    def check() -> None:
        if lost.is_set() or not storage.stat(own):
            lost.set()
            raise TtsrayError(f"This run stalled, and another one has taken over {out}.")

    def beat() -> None:
        while not ended.wait(HEARTBEAT_S):
            with contextlib.suppress(OSError, TtsrayError):  # the next commit reports either
                check()
                announce()

    announce()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        for other in set(storage.list_names(f"{folder}/leases")) - {name}:
            if _is_alive(f"{folder}/leases/{other}"):
                raise _refusal(out)
            storage.delete(f"{folder}/leases/{other}")
        yield check
    finally:
        ended.set()
        heart.join()
        storage.delete(own)


def _is_alive(lease: str) -> bool:
    """Watch for a heartbeat, so that no two machines' clocks have to agree."""
    try:
        first = storage.read_bytes(lease)
        holder = json.loads(first)
        if holder["host"] == _host() and not psutil.pid_exists(holder["pid"]):
            return False
        deadline = time.monotonic() + LEASE_S
        while time.monotonic() < deadline:
            time.sleep(HEARTBEAT_S / 5)
            if storage.read_bytes(lease) != first:
                return True
    except FileNotFoundError:
        pass
    return False


def _host() -> str:
    return f"{socket.gethostname()} {psutil.Process(1).create_time():.0f}"  # containers can share a host name
