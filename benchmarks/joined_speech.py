"""Long recordings joined from real clips, with books and subtitles that are damaged as real ones are, and the truth.

``tune`` and ``score`` share no clip, only the voices of LJSpeech and of Asterisk's prompts. Each ``draw`` takes
its clips at random from the half that ``score`` is from.
"""

import gzip
import json
import random
import re
import textwrap
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile
from scipy.signal import lfilter, resample_poly

RATE = 16_000
PARTS = ("tune", "score", *(f"draw-{number}" for number in range(1, 6)))
FRAME_S = 0.01
SOUNDING_DB = 30  # below the loudest frame of the clip
SHORTEST_PAUSE_S = 0.1

_VOICES = {"en": "en_US_f_Allison", "es": "es_MX_f_Allison", "fr": "fr_CA_f_June", "it": "it_IT_m_Carlo"}
_VOICES |= {"ru": "ru_RU_f_IvrvoiceRU"}
_FRONT_MATTER = "A JOINED BOOK\n\nFirst edition. Nobody reads this page aloud.\n\nCONTENTS\n\nI. One\nII. Two"


class Utterance(NamedTuple):
    path: Path
    voice: str
    text: str


def build(corpus: Path, share: Path, out: Path, part: str) -> None:
    """Write ``out/recordings`` and ``out/truth.json``. ``share`` is where Debian's packages lie."""
    builder = _Builder(out / "recordings", sorted((share / "asterisk/moh").glob("*.wav")), PARTS.index(part))
    lj, libritts = (_half(clips, part) for clips in (_ljspeech(corpus), _libritts(corpus)))
    prompts = {language: _prompts(share, language, part) for language in _VOICES}

    def take(language: str, count: int) -> list[Utterance]:
        return [next(prompts[language]) for _ in range(count)]

    # One text for two files. The first opens with words that the book lacks, and the second repeats a passage.
    chapters = builder.join("book/1.mp3", lj[:5], unwritten=[0]), builder.join("book/2.mp3", [*lj[5:8], *lj[7:]])
    builder.book("book/text.txt", [*chapters[0], *chapters[1][:3], *chapters[1][4:]], take("en", 2))
    builder.book("en/prompts.txt", builder.join("en/prompts.wav", take("en", 12), unwritten=[6]), take("en", 3))
    builder.subtitles("en/drift.srt", builder.join("en/drift.wav", take("en", 11), unwritten=[4]), 25 / 23.976, 2.0)
    builder.rolling("en/rolling.en.vtt", builder.join("en/rolling.flac", take("en", 11)))
    builder.subtitles("es/drift.srt", builder.join("es/drift.wav", take("es", 12)), 23.976 / 25, 0.0)
    builder.book("fr/prompts.txt", builder.join("fr/prompts.wav", take("fr", 12), unwritten=[0]), take("fr", 3))
    builder.whisper_json("it/prompts.json", builder.join("it/prompts.wav", take("it", 10)))
    builder.book("ru/prompts.txt", builder.join("ru/prompts.wav", take("ru", 12)), take("ru", 3))
    turns = [clip for guest in libritts for clip in (*take("en", builder.random.randint(1, 2)), guest)]
    builder.join("talk/turns.wav", turns, gaps_s=(0.15, 0.7), has_text=False)
    builder.subtitles("noise/hiss.srt", builder.join("noise/hiss.wav", take("en", 8), under="noise"), 1.0, -0.3)
    builder.join("music/bed.wav", take("en", 5), under="music", interludes=(0, 3), has_text=False)
    builder.join("music/breaks.wav", take("it", 5), interludes=(0, 2), has_text=False)
    (out / "truth.json").write_text(json.dumps(builder.truth, ensure_ascii=False, indent=1), "utf-8")


def _half(clips: list[Utterance], part: str) -> list[Utterance]:
    first, second = clips[: len(clips) // 2], clips[len(clips) // 2 :]
    return {"tune": first, "score": second}.get(part) or random.Random(part).sample(second, len(second))


def _ljspeech(corpus: Path) -> list[Utterance]:
    rows = (line.split("|") for line in (corpus / "ljspeech/metadata.csv").read_text("utf-8").splitlines())
    return [Utterance(corpus / f"ljspeech/wavs/{name}.wav", "lj", text) for name, text, _ in rows]


def _libritts(corpus: Path) -> list[Utterance]:
    rows = (line.split("|") for line in (corpus / "libritts-filelist/filelist.txt").read_text("utf-8").splitlines())
    clips = [Utterance(corpus / "libritts-filelist" / path, speaker, text) for path, speaker, text in rows]
    for path in (corpus / "libritts-tree").glob("*/*/*.wav"):
        clips.append(Utterance(path, path.parts[-3], path.with_suffix(".normalized.txt").read_text("utf-8").strip()))
    return sorted(clips, key=lambda clip: clip.voice)


def _prompts(share: Path, language: str, part: str) -> Iterator[Utterance]:
    """Those of 2.2 to 12 s whose text has no unspoken note, each text once."""
    with gzip.open(share / f"doc/asterisk-core-sounds-{language}/core-sounds-{language}.txt.gz", "rb") as file:
        listed = re.findall(r"^([\w-]+): *(.+?)\s*$", file.read().decode("utf-8-sig"), re.MULTILINE)
    names = {" ".join(re.findall(r"\w+", text.lower())): (name, text) for name, text in listed}
    chosen = sorted(names.values(), key=lambda entry: zlib.crc32(entry[0].encode()))
    voice, clips = _VOICES[language], []
    for name, text in chosen:
        path = share / f"asterisk/sounds/{voice}/{name}.wav"
        if not re.search(r"[\[(<*#]", text) and path.exists() and 2.2 <= soundfile.info(path).duration <= 12:
            clips.append(Utterance(path, voice.rpartition("_")[2].lower(), " ".join(text.split())))
    return iter(_half(clips, part))


def _read(path: Path) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32")
    samples = resample_poly(samples, RATE, rate)
    return samples * (0.05 / samples.std())


def _sounding(samples: np.ndarray) -> list[list[float]]:
    """The stretches between the pauses of a clean clip, in seconds."""
    hop = round(FRAME_S * RATE)
    power = (samples[: len(samples) // hop * hop].reshape(-1, hop) ** 2).mean(1)
    loud = np.flatnonzero(power > power.max() * 10 ** (-SOUNDING_DB / 10))
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > SHORTEST_PAUSE_S / FRAME_S) + 1)
    return [[run[0] * FRAME_S, (run[-1] + 1) * FRAME_S] for run in runs]


def _clock(seconds: float, mark: str) -> str:
    whole, thousandths = divmod(round(max(seconds, 0) * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{mark}{thousandths:03}"


class _Builder:
    def __init__(self, folder: Path, music: list[Path], seed: int) -> None:
        self.truth: dict[str, Any] = {}
        self.random, self._noise = random.Random(seed), np.random.default_rng(seed)
        self._folder, self._music = folder, music[bool(seed) :: 2]

    def join(
        self,
        name: str,
        clips: list[Utterance],
        *,
        unwritten: list[int] | None = None,
        gaps_s: tuple[float, float] = (0.25, 1.2),
        under: str | None = None,
        interludes: tuple[int, ...] = (),
        has_text: bool = True,
    ) -> list[dict[str, Any]]:
        """Write a recording. Returns what its text should hold, which lacks the ``unwritten`` clips."""
        pieces, spoken = [np.zeros(RATE // 2)], []
        for number, clip in enumerate(clips):
            pieces += [self._tune(6 * RATE), np.zeros(RATE // 2)] if number in interludes else []
            samples = _read(clip.path)
            runs = _sounding(samples)
            # The clip's own silence is trimmed, so that the gap is the pause.
            first = max(round((runs[0][0] - 0.05) * RATE), 0)
            start_s = (sum(map(len, pieces)) - first) / RATE
            sounding = [[round(start_s + time, 3) for time in run] for run in runs]
            is_written = number not in (unwritten or ())
            spoken.append({"voice": clip.voice, "text": clip.text, "sounding": sounding, "is_written": is_written})
            pieces += [samples[first : round((runs[-1][1] + 0.15) * RATE)]]
            pieces += [np.zeros(round(self.random.uniform(*gaps_s) * RATE))]
        sound = np.concatenate(pieces)
        hiss = lfilter([1], [1, -0.9], self._noise.standard_normal(len(sound)))
        sound += hiss * (0.05 / hiss.std()) * 10 ** (-(10 if under == "noise" else 45) / 20)
        sound += self._tune(len(sound)) * 10 ** (-15 / 20) if under == "music" else 0
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, sound.clip(-1, 1), RATE)
        self.truth[name] = {"length_s": len(sound) / RATE, "under": under, "has_text": has_text, "spoken": spoken}
        return [each for each in spoken if each["is_written"]]

    def book(self, name: str, written: list[dict[str, Any]], skipped: list[Utterance]) -> None:
        """Hard-wrapped, with front matter, and with passages that the reader skips."""
        texts = [each["text"] for each in written]
        for clip in skipped:
            texts.insert(self.random.randrange(1, len(texts)), clip.text)
        paragraphs = [textwrap.fill(" ".join(texts[at : at + 3]), 70) for at in range(0, len(texts), 3)]
        (self._folder / name).write_text("\n\n".join([_FRONT_MATTER, *paragraphs]) + "\n", "utf-8")

    def subtitles(self, name: str, written: list[dict[str, Any]], speed: float, late_s: float) -> None:
        cues = ["00:00:00,000 --> 00:00:00,400\n[music]"]
        for start_s, end_s, text in self._lines(written, 76):
            times = " --> ".join(_clock(time * speed + late_s, ",") for time in (start_s, end_s))
            lines = textwrap.fill(text, 42, break_on_hyphens=False)
            cues.append(f"{times}\n" + (f"<i>{lines}</i>" if self.random.random() < 0.2 else lines))
        content = "".join(f"{number}\n{cue}\n\n" for number, cue in enumerate(cues, 1))
        (self._folder / name).write_text(content, "utf-8-sig", newline="\r\n")

    def rolling(self, name: str, written: list[dict[str, Any]]) -> None:
        """As automatic captions are: bare words, each line shown again above the next, and fillers of 10 ms."""
        cues, last = ["WEBVTT\nKind: captions\nLanguage: en"], " "
        for start_s, end_s, text in self._lines(written, 38):
            first, *others = words = re.findall(r"[\w']+", text.lower())
            times = np.linspace(start_s, end_s, len(words) + 1)[1:]
            timed = "".join(f"<{_clock(at, '.')}><c> {word}</c>" for at, word in zip(times, others, strict=False))
            start, end, after = (_clock(time, ".") for time in (start_s, end_s - 0.01, end_s))
            cues.append(f"{start} --> {end} align:start position:0%\n{last}\n{first}{timed}")
            cues.append(f"{end} --> {after} align:start position:0%\n{(last := ' '.join(words))}\n ")
        (self._folder / name).write_text("\n\n".join(cues) + "\n", "utf-8")

    def whisper_json(self, name: str, written: list[dict[str, Any]]) -> None:
        lines = self._lines(written, 120)
        segments = [{"start": round(start), "end": round(end), "text": f" {text}"} for start, end, text in lines]
        content = {"text": "".join(segment["text"] for segment in segments), "segments": segments}
        (self._folder / name).write_text(json.dumps(content), "utf-8")

    def _lines(self, written: list[dict[str, Any]], width: int) -> Iterator[tuple[float, float, str]]:
        for each in written:
            lines = textwrap.wrap(each["text"], width, break_on_hyphens=False)
            times = np.linspace(each["sounding"][0][0], each["sounding"][-1][1], len(lines) + 1)
            yield from zip(times[:-1], times[1:], lines, strict=True)

    def _tune(self, samples: int) -> np.ndarray:
        music = _read(self.random.choice(self._music))
        start = self.random.randrange(10 * RATE, len(music) // 2)
        return np.resize(music[start:], samples)
