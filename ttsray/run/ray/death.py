"""End a run whose local Ray has died, or that was sent SIGTERM, with a sentence.

Left alone, Ray prints a native dump for the signal. Without its raylet, it gives a long traceback or ends this process.
And its agents outlive a raylet that was killed, as it is when this process is.
"""

import contextlib
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from typing import Self

import psutil

from ttsray.core.errors import TtsrayError
from ttsray.run.ray import private

_WATCH_EVERY_S = 0.1
_AGENT = re.compile(r"ray::\w+Agent|/agent\.py|/agent/main\.py")  # before and after one has set its title


class DeathWatch(contextlib.ExitStack):
    """Enter it before Ray starts and leave it after Ray's shutdown. The work goes in ``watching``."""

    def __enter__(self) -> Self:
        self._terminated = self._died = False
        self._advice = ""
        self._takes_signals = threading.current_thread() is threading.main_thread()
        self.push(self._explain)
        if self._takes_signals:  # Ray would leave its own handler behind
            self.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
        return self

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._advice = (
            f"Ray's logs are in {private.log_folder()}. Finished work is kept: run the same command to go on."
        )
        vital, done = private.vital_processes(), threading.Event()
        self.enter_context(_outliving_shell(f"Error: {self._obituary()}", _agents(vital)))

        def has_died() -> bool:
            self._died = any(process.poll() is not None for process in vital)
            return self._died

        def interrupt(*_: object) -> None:
            self._terminated |= not self._died
            if not done.is_set():
                done.set()
                raise KeyboardInterrupt  # the one exception that Ray's waits, and a step's own code, let through

        def watch(thread: int) -> None:
            while not done.wait(_WATCH_EVERY_S):
                if has_died():
                    signal.pthread_kill(thread, signal.SIGTERM)

        watcher = threading.Thread(target=watch, args=[threading.get_ident()], daemon=True)
        if self._takes_signals:
            signal.signal(signal.SIGTERM, interrupt)
            watcher.start()
        try:
            yield
        finally:
            done.set()
            if self._takes_signals:
                watcher.join()
            has_died()

    def _obituary(self) -> str:
        return f"Ray stopped in the middle of the run. {self._advice}"

    def _explain(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._terminated:
            print(f"Stopped by SIGTERM. {self._advice}", file=sys.stderr)
            raise SystemExit(128 + signal.SIGTERM) from None  # a caller that catches errors must still end
        if self._died and error:
            raise TtsrayError(self._obituary()) from None


def _agents(vital: list[subprocess.Popen[bytes]]) -> list[int]:
    """The raylet's helpers. They live as long as it does, so their ids pass to no other process meanwhile."""
    agents = []
    for parent in vital:
        with contextlib.suppress(psutil.Error):
            for child in psutil.Process(parent.pid).children():
                with contextlib.suppress(psutil.Error):
                    if _AGENT.search(" ".join(child.cmdline()[:3])):
                        agents.append(child.pid)
    return agents


@contextlib.contextmanager
def _outliving_shell(sentence: str, agents: list[int]) -> Iterator[None]:
    """This process may end at once, with no hook. Then a shell says the sentence. In any case it ends the agents."""
    script = 'trap "" INT TERM PIPE; read -r goodbye || printf "%s\\n" "$0" >&2; kill -KILL "$@" 2>/dev/null'
    with subprocess.Popen(["/bin/sh", "-c", script, sentence, *map(str, agents)], stdin=subprocess.PIPE) as shell:
        try:
            yield
        finally:
            shell.communicate(b"\n")
