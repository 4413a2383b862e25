"""The corpus and the commands behind the stored datasets beside this file, which the release 818972a wrote.
Their reports are left out, and their model files' paths cut short.

A dataset knows its audio by path, size and time, so the corpus is named through a path that is the same in any folder.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import soundfile

import ttsray

HERE = "/proc/self/cwd"
SETTINGS = {
    "units": ["speech.size=2", "speech.fit_s=2", "text.model=letters.json", "limits.text_tokens=9"],
    "slices": [],
    "cut": [],
}


def write_corpus(folder):
    (folder / "corpus").mkdir()
    speech, rate = soundfile.read(Path(ttsray.__file__).parent / "sample" / "audio" / "lj_1.flac", dtype="int16")
    clips = {"a": speech[2000:20_000], "b": speech[9000:27_000], "wordy": speech[:18_000], "hush": np.int16([0] * rate)}
    for name, samples in clips.items():
        soundfile.write(folder / "corpus" / f"{name}.wav", samples, rate)
        os.utime(folder / "corpus" / f"{name}.wav", (10**9, 10**9))
    shutil.copy(Path(__file__).with_name("piped.mp3"), folder / "corpus")
    os.utime(folder / "corpus" / "piped.mp3", (10**9, 10**9))
    (folder / "corpus" / "cut.csv").write_text("a|a cab\npiped|a bad cab")
    rows = ["a|a cab|anna|x", "b|a bad cab|ben|y", "wordy|a bad dab cab|anna|x", "hush|a|ben|y", "gone|a|ben|y"]
    (folder / "corpus" / "list.csv").write_text("\n".join(["audio|text|speaker|mood", *rows]))
    for name in ("letters.json", "units.yaml", "slices.yaml", "cut.yaml"):
        shutil.copy(Path(__file__).with_name(name), folder)


def prepare(name, **options):
    """In the folder that holds the corpus."""
    settings = [*SETTINGS[name], "limits.reject_over=true"]
    source = f"{HERE}/corpus/{'cut' if name == 'cut' else 'list'}.csv"
    return ttsray.prepare(
        source,
        name,
        f"{name}.yaml",
        settings=settings,
        pt="clips" if name == "units" else None,
        progress=False,
        **options,
    )
