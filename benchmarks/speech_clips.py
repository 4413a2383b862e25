"""Real speech with its transcripts, for the benchmarks of recognition."""

import gzip
import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from ttsray.audio.resample import resample
from ttsray.nets.shapes import RATE
from ttsray.text.languages import LANGUAGES

_PROMPT_LANGUAGES = ("en", "es", "fr", "it", "ru")
_PROMPT_S = 2.0, 20.0  # as the clips of a TTS corpus


class Clip(NamedTuple):
    group: str
    language: str
    path: Path
    text: str

    def wave(self) -> np.ndarray:
        samples, rate = soundfile.read(self.path, dtype="float32")
        return resample(samples, rate, RATE)

    def draw(self, purpose: str) -> int:
        """A fixed random number."""
        return int(hashlib.sha256(f"{purpose} {self.language} {self.path.name}".encode()).hexdigest(), 16)


def corpus_clips(folder: Path) -> Iterator[Clip]:
    """Samples of LJSpeech, LibriTTS and AISHELL-3, each in a folder of its own."""
    for line in (folder / "ljspeech/metadata.csv").read_text().splitlines():
        name, _, text = line.split("|")
        yield Clip("English, read", "en", folder / f"ljspeech/wavs/{name}.wav", text)
    for line in (folder / "libritts-filelist/filelist.txt").read_text().splitlines():
        name, _, text = line.split("|")
        yield Clip("English, read", "en", folder / "libritts-filelist" / name, text)
    for path in sorted(folder.glob("libritts-tree/*/*/*.wav")):
        yield Clip("English, read", "en", path, path.with_suffix(".normalized.txt").read_text().strip())
    for row in map(json.loads, (folder / "aishell3/data.jsonl").read_text().splitlines()):
        yield Clip("Mandarin, read", "zh", folder / "aishell3" / row["path"], row["text"])


def prompt_clips(each: int | None) -> Iterator[Clip]:
    """A sample of Debian's ``asterisk-core-sounds-LANGUAGE`` and ``-LANGUAGE-wav``, without the notes in brackets."""
    for language in _PROMPT_LANGUAGES:
        listing = Path(f"/usr/share/doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz")
        clips = {}
        for name, text in re.findall(r"(?m)^([\w/-]+): *(.*)", gzip.decompress(listing.read_bytes()).decode()):
            path = Path(f"/usr/share/asterisk/sounds/{language}/{name}.wav")
            text = " ".join(re.sub(r"\[.*?\]|\(.*?\)|<.*?>", " ", text).split())
            if (
                len(text.split()) >= 4
                and path.exists()
                and _PROMPT_S[0] <= soundfile.info(path).duration <= _PROMPT_S[1]
            ):
                clips[text] = Clip(f"{LANGUAGES[language]}, telephone", language, path, text)
        yield from sorted(clips.values(), key=lambda clip: clip.draw("sample"))[:each]
