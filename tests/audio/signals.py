"""Known sounds, as the bytes of files."""

import io
import os
import shutil

import numpy as np
import pytest
import soundfile

from ttsray.audio.decode import AudioRef, decode
from ttsray.core.errors import Rejection

RATE = 24_000
needs_ffmpeg = pytest.mark.skipif(
    not shutil.which("ffmpeg") and "CI_NEEDS_PROGRAMS" not in os.environ, reason="no ffmpeg"
)


def sweep(seconds, rate=RATE):
    t = np.arange(round(seconds * rate)) / rate
    return (0.5 * np.sin(2 * np.pi * (200 * t + 40 * t * t))).astype(np.float32)


def encoded(samples, format, subtype=None, rate=RATE, **options):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format=format, **options)
    return file.getvalue()


def plainly_read(content):
    with soundfile.SoundFile(io.BytesIO(content)) as file:
        return file.read(file.frames, "float32")


def saved(path, content):
    path.write_bytes(content)
    return AudioRef(str(path))


def rejection(ref):
    with pytest.raises(Rejection) as caught:
        decode(ref)
    return caught.value
