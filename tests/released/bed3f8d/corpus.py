"""The corpus and the commands behind the datasets in this folder, which the release bed3f8d wrote.

Their reports are left out. The folder in their commands is replaced by `HERE`, and their model files' paths are cut
short. A dataset knows its audio by path, size and time, so the corpus is named through a path that holds in any folder.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import soundfile

import ttsray

HERE = "/proc/self/cwd"
SAMPLE = Path(ttsray.__file__).parent / "sample"
TALKS = {"first": ["lj_3", "lj_4", "john_6"], "second": ["john_4", "cori_7", "lj_6"]}
COMMANDS = {
    "clips": {"sources": f"{HERE}/corpus/metadata.csv", "recipe": "clips"},
    "mimi": {
        "sources": f"{HERE}/corpus/metadata.csv",
        "recipe": "mimi",
        "settings": ["text.model=letters.json", "speech.prompt_s=0.5"],
        "shard_mb": 0.005,
    },
    "transcribed": {
        "sources": f"{HERE}/talks",
        "recipe": "transcribe",
        "settings": ["asr.model=openai/whisper-tiny", "audio.language=en", "audio.max_duration_s=6"],
    },
}


def write_corpus(folder):
    shutil.copytree(SAMPLE, folder / "corpus")
    shutil.copy(Path(__file__).parents[1] / "letters.json", folder)
    (folder / "talks").mkdir()
    for name, clips in TALKS.items():
        pieces = []
        for clip in clips:
            speech, rate = soundfile.read(SAMPLE / "audio" / f"{clip}.flac", dtype="int16")
            pieces += [speech, np.zeros(rate, np.int16)]
        soundfile.write(folder / "talks" / f"{name}.wav", np.concatenate(pieces), rate)
    for path in [*folder.glob("corpus/audio/*"), *folder.glob("talks/*")]:
        os.utime(path, (10**9, 10**9))


def prepare(name):
    """In the folder that holds the corpus. Each dataset was made, given its corrections.csv, if any, and made again."""
    return ttsray.prepare(out=f"{HERE}/{name}", progress=False, **COMMANDS[name])


def update(name):
    return ttsray.update(f"{HERE}/{name}", progress=False)
