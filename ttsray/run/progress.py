"""On standard error: one bar on a terminal, and in a log a line for each stage and another now and then."""

import time
from typing import Self

import rich.console
import rich.progress

from ttsray.core.wording import format_duration

_LOG_EVERY_S = 30


class Progress:
    def __init__(self, enabled: bool, *, bar: bool = True) -> None:
        self._console = rich.console.Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
        self._bar = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(bar_width=None),
            rich.progress.TextColumn("{task.fields[figures]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not (enabled and bar and self._console.is_interactive),
        )
        self._task = self._bar.add_task("", total=None, figures="")
        self.begin("", 0, 0)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def notice(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def status(self, text: str) -> None:
        """A step of unknown length."""
        self._show(text, None)

    def begin(self, text: str, clips: int, audio_s: float) -> None:
        self._total_clips, self._total_s = clips, audio_s
        self._clips, self._done_s = 0, 0.0
        self._logged = time.monotonic()
        self._first: tuple[float, float] | None = None
        self._show(text, audio_s)

    def advance(self, clips: int, audio_s: float) -> None:
        now = time.monotonic()
        self._clips += clips
        self._done_s += audio_s
        figures = f"{self._clips:,}/{self._total_clips:,} clips, "
        figures += f"{format_duration(self._done_s)} of {format_duration(self._total_s)}"
        # The speed counts from the first result: loading the models says nothing about the time left.
        self._first = self._first or (now, self._done_s)
        if now - self._first[0] > 1 and self._done_s > self._first[1]:
            speed = (self._done_s - self._first[1]) / (now - self._first[0])
            left_s = max(self._total_s - self._done_s, 0) / speed
            decimals = 1 if speed < 10 else 0  # a large model on a CPU is slower than real time
            figures += f", {speed:,.{decimals}f}x real time, {format_duration(left_s)} left"
        self._bar.update(self._task, completed=self._done_s, figures=figures)
        if self._bar.disable and (now - self._logged > _LOG_EVERY_S or self._clips in (clips, self._total_clips)):
            self._logged = now
            self.notice(figures)

    def _show(self, text: str, total: float | None) -> None:
        self._bar.remove_task(self._task)
        self._task = self._bar.add_task(text, total=total, figures="")
        if self._bar.disable and text:
            self.notice(text)
