"""Cheap recipe parts that log what they do, and fail on cue. A cue is a file in the control folder.

A clip is known by its number of samples.
"""

import errno
import os
import signal
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

from tests.free_steps import FreeSpeech, FreeVoice
from ttsray.core.errors import Rejection
from ttsray.execute import shards as assemble
from ttsray.steps.kinds import KINDS
from ttsray.steps.segmenters.clips import WholeClips
from ttsray.steps.step import Encoder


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
    deadline = time.monotonic() + 120
    while (control / f"{step}-waits-{clip}").exists() and time.monotonic() < deadline:
        (control / "waiting").write_text(_node_id())
        time.sleep(0.05)


def _node_id():
    import ray

    return ray.get_runtime_context().get_node_id()


class Audio(WholeClips):
    control: str
    not_fingerprinted = WholeClips.not_fingerprinted | {"control"}

    def load(self, ref, cut):
        clip = round(cut.duration_s * 16_000)
        log(self.control, "decode", [clip])
        obey(self.control, "decode", clip)
        control = Path(self.control)
        if (control / f"unreachable-{clip}").exists() or take(control / f"unreachable-once-{clip}"):
            raise Rejection("read_error", "the network is down")
        return super().load(ref, cut)


@dataclass
class Watched:
    step: str
    control: str
    device: str
    encoder: Encoder

    def encode(self, waves):
        import torch

        control = Path(self.control)
        if (control / "memory").exists() and sum(map(len, waves)) > int((control / "memory").read_text()):
            raise torch.OutOfMemoryError("CUDA out of memory")
        for wave in waves:
            obey(control, self.step, len(wave))
        if (control / "slow").exists():
            time.sleep(0.3)
        where = f"{self.device},{os.environ.get('CUDA_VISIBLE_DEVICES', '')},{_node_id()}"
        log(control, self.step, map(len, waves), where)
        return self.encoder.encode(waves)


class Speech(FreeSpeech):
    control: str
    not_fingerprinted = frozenset({"control"})

    def load(self, files, device):
        obey(self.control, "load", 0)
        return Watched("speech", self.control, device, super().load(files, device))


class Voice(FreeVoice):
    control: str
    not_fingerprinted = frozenset({"control"})

    def load(self, files, device):
        return Watched("voice", self.control, device, super().load(files, device))


def _write_shard(out, folder, table, real=assemble.write_shard):
    control = Path(out).parent / "control"
    if (control / "disk-full").exists():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    shard = real(out, folder, table)
    if take(control / "writer-dies-once"):
        die()
    return shard


# Workers import this module to unpickle the parts, which rigs their writer too.
assemble.write_shard = _write_shard
for _section, _part in {"audio": Audio, "speech": Speech, "speaker": Voice}.items():
    KINDS[_section] = {**KINDS[_section], "rigged": _part}
if os.environ.get("RIGGED_CUDA"):  # a node whose logical GPUs pass for real ones
    import torch

    torch.cuda.is_available = lambda: True
