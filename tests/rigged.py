"""Cheap recipe parts that log what they do, and fail on cue. A cue is a file in the control folder.

A clip is known by its number of samples.
"""

import errno
import os
import signal
import sys
import time
import uuid
from pathlib import Path

from tests.free_steps import FreeSpeech, FreeVoice
from ttsray.core import storage
from ttsray.run import gpu
from ttsray.run.ray import cluster
from ttsray.steps import Column, Rejection, Step
from ttsray.steps.segmenters.clips import WholeClips


def take(cue):
    """True once: the cue is used up."""
    try:
        cue.unlink()
    except FileNotFoundError:
        return False
    return True


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def log(control, step, clips, where=""):
    lines = "".join(f"{step} {clip} {os.getpid()} {where}\n" for clip in clips)
    (Path(control) / "log" / uuid.uuid4().hex).write_text(lines)


def obey(control, step, clip):
    control = Path(control)
    if (control / f"{step}-always-dies-{clip}").exists() or take(control / f"{step}-dies-once-{clip}"):
        die()
    if take(control / f"{step}-breaks-once-{clip}"):
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    deadline = time.monotonic() + 120
    while (control / f"{step}-waits-{clip}").exists() and time.monotonic() < deadline:
        (control / "waiting").write_text(_node_id())
        time.sleep(0.05)


def _node_id():
    return sys.modules["ray"].get_runtime_context().get_node_id() if cluster.is_running() else "here"


class Audio(WholeClips):
    control: str
    not_fingerprinted = (*WholeClips.not_fingerprinted, "control")

    def read(self, ref, cut):
        clip = round(cut.duration_s * 16_000)
        log(self.control, "decode", [clip])
        obey(self.control, "decode", clip)
        control = Path(self.control)
        if (control / f"unreachable-{clip}").exists() or take(control / f"unreachable-once-{clip}"):
            raise Rejection("read_error", "the network is down")
        return super().read(ref, cut)


def watched(step, control, device, run):
    control = Path(control)

    def watch(batch):
        waves = batch["audio"]
        if (control / "memory").exists() and sum(map(len, waves)) > int((control / "memory").read_text()):
            import torch

            raise torch.OutOfMemoryError("CUDA out of memory")
        for wave in waves:
            obey(control, step, len(wave))
        where = f"{device},{os.environ.get('CUDA_VISIBLE_DEVICES', '')},{_node_id()}"
        log(control, step, map(len, waves), where)
        return run(batch)

    return watch


class Speech(FreeSpeech):
    control: str
    not_fingerprinted = ("control",)

    def load(self, files, device):
        obey(self.control, "load", 0)
        return watched("speech", self.control, device, super().load(files, device))


class Voice(FreeVoice):
    control: str
    not_fingerprinted = ("control",)

    def load(self, files, device):
        return watched("voice", self.control, device, super().load(files, device))


class TaskSpeech(Speech):
    runs_on = "cpu"


class TaskVoice(Voice):
    runs_on = "cpu"


class FaultyDisk(Step):
    """It follows the actors, so it is loaded in every task that writes a shard, and rigs that task's writing."""

    def inputs(self):
        return ["speech_tokens"]

    def outputs(self):
        return [Column("written", "bool", role="measure")]

    def load(self, files, device):
        if storage.write_bytes.__name__ != _write_bytes.__name__:
            storage.write_bytes = _write_bytes
        return lambda batch: {"written": [True] * len(batch["speech_tokens"])}


def _write_bytes(location, data, real=storage.write_bytes, **options):
    out, staged, _ = location.partition("/.ttsray/staged/")
    control = Path(out).parent / "control"
    if staged and (control / "disk-full").exists():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    real(location, data, **options)
    if staged and take(control / "writer-dies-once"):
        die()


if os.environ.get("RIGGED_CUDA") and os.environ.get("CUDA_VISIBLE_DEVICES"):
    gpu.problem = lambda: None  # an actor whose logical GPUs pass for real ones
