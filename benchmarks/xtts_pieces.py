"""How much of a reading reaches XTTS within its limits, and how many of an export's cuts fall inside a word.

    ttsray transcribe CORPORA/readings --out OUT
    python -m benchmarks.xtts_pieces OUT [--vocabulary vocab.json]

OUT is a dataset with word times whose clips hold all the words of their recordings. Nothing is judged by those times:
speech is what Silero's detector hears in the recordings, each exported file is found there by its samples, and the
words are placed by wav2vec2's forced alignment. That ends a word early, so a cut in loud sound also counts as inside.

Without XTTS's own ``vocab.json``, tokens are counted with the smaller vocabulary of Tortoise, which XTTS grew from and
``coqui-tts`` ships, and unknown tokens are judged in English only.
"""

import argparse
import csv
import functools
import itertools
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy.signal import correlate
from tokenizers import Tokenizer

from benchmarks.letters import Letters
from ttsray.audio.resample import resample
from ttsray.core.model_files import ModelFinder
from ttsray.nets.shapes import RATE
from ttsray.nets.silero import FRAME, SileroNet
from ttsray.steps.voice_detector import find_voice_detector
from ttsray.store.dataset import open_dataset
from ttsray.targets.clips.splitting import WORD_COLUMNS, TimedWords, split_words

Row = dict[str, Any]

_TORTOISE = "TTS/tts/utils/assets/tortoise/tokenizer.json"
_SECONDS, _MOST_TOKENS, _UNKNOWN = (0.5, 11), 200, 1  # of Coqui's XTTSDataset, as its demo sets it up
_AROUND_CUT = RATE // 100  # samples on either side
_UNDER_SPEECH_DB, _OVER_NOISE_DB = 20, 10  # sound is loud if it passes both levels


@functools.cache
def read(path: str) -> np.ndarray:
    samples, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return resample(samples.mean(1), rate, RATE)


def trained_on(dataset: Path, language: str, vocabulary: Path | None) -> Iterator[tuple[str, np.ndarray]]:
    """The id and the sound of each exported clip that the trainer would not replace with another."""
    tokenizer = Tokenizer.from_file(str(vocabulary or distribution("coqui-tts").locate_file(_TORTOISE)))
    tokenizer.add_special_tokens([f"[{language}]"])
    with tempfile.TemporaryDirectory() as to:
        options = ["--layout", "xtts", "--to", to, "--where", f"language={language}"]
        subprocess.run(["ttsray", "export", dataset, *options], check=True, capture_output=True)
        for listing in Path(to).glob("metadata_*.csv"):
            for line in csv.DictReader(listing.read_text("utf-8").splitlines(), delimiter="|"):
                text = line["text"].lower().replace('"', "").replace(" ", "[SPACE]")
                wave, tokens = read(f"{to}/{line['audio_file']}"), tokenizer.encode(f"[{language}]{text}").ids
                has_unknown = _UNKNOWN in tokens and (vocabulary or language == "en")
                if _SECONDS[0] <= len(wave) / RATE <= _SECONDS[1] and len(tokens) <= _MOST_TOKENS and not has_unknown:
                    yield Path(line["audio_file"]).stem.partition("~")[0], wave
                else:
                    print(f"  XTTS would drop {line['text']!r}")


def possible_cuts(rows: list[Row]) -> Iterator[tuple[float, int]]:
    """Each cut that some trainer's limit could call for: its time in the recording, and how many words come before."""
    earlier = 0
    for row in rows:
        words, offset_s = TimedWords(*(row[name] for name in WORD_COLUMNS)), row["start_s"] or 0
        for piece in split_words(words, row["duration_s"], (0, 0), 0):
            yield offset_s + piece.start_s, earlier + piece.first
            yield offset_s + piece.end_s, earlier + piece.stop
        earlier += len(words.texts)


def score(rows: list[Row], pieces: list[np.ndarray], letters: Letters, detector: SileroNet) -> Counter[str]:
    """Of one recording."""
    wave, words = read(rows[0]["audio"]), [word for row in rows for word in row["spoken_words"]]
    starts_s, ends_s = letters.spans_s(letters.hear(wave), words).T
    is_speech = detector.speech(wave) > 0.5
    powers = np.square(np.pad(wave, (0, -len(wave) % FRAME))).reshape(-1, FRAME).mean(1)
    speech, noise = powers[is_speech].mean(), np.percentile(powers, 10)
    loud = max(speech / 10 ** (_UNDER_SPEECH_DB / 10), noise * 10 ** (_OVER_NOISE_DB / 10))

    def is_inside(cut_s: float) -> bool:
        cut = round(cut_s * RATE)
        power = np.square(wave[max(cut - _AROUND_CUT, 0) : cut + _AROUND_CUT]).mean()
        return bool(power > loud or ((starts_s < cut_s) & (cut_s < ends_s)).any())

    is_kept, count = np.zeros_like(is_speech), Counter[str]()
    for piece in pieces:
        start = int(correlate(wave, piece, "valid").argmax())
        is_kept[round(start / FRAME) : round((start + len(piece)) / FRAME)] = True
        for cut_s in (start / RATE, (start + len(piece)) / RATE):
            count.update(cuts=1, inside=is_inside(cut_s))
    for cut_s, before in set(possible_cuts(rows)):
        is_wrong = is_inside(cut_s) or (ends_s[:before] > cut_s).any() or (starts_s[before:] < cut_s).any()
        count.update(possible=1, wrong=is_wrong)
        if is_wrong:
            print(f"  {rows[0]['audio']} at {cut_s:.2f} s is not in a pause after {' '.join(words[:before][-3:])!r}")
    for cut_s in np.arange(_SECONDS[1], len(wave) / RATE, _SECONDS[1]):
        count.update(blind=1, blind_inside=is_inside(cut_s))
    count.update(speech=is_speech.sum(), kept=(is_speech & is_kept).sum())
    return count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--vocabulary", type=Path)
    args = parser.parse_args()
    columns = ["id", "audio", "start_s", "duration_s", "language", "spoken_words", *WORD_COLUMNS]
    rows = open_dataset(args.dataset).read(columns).to_pylist()
    rows.sort(key=lambda row: (row["audio"], row["start_s"] or 0))
    languages = sorted({row["language"] for row in rows})
    pieces = [piece for language in languages for piece in trained_on(args.dataset, language, args.vocabulary)]

    letters, detector = Letters(), SileroNet(str(find_voice_detector(ModelFinder(), "Finding speech")))
    count = Counter[str]()
    for _, group in itertools.groupby(rows, lambda row: row["audio"]):
        own = {row["id"]: row for row in group}
        count += score(list(own.values()), [wave for id, wave in pieces if id in own], letters, detector)
    print(f"Speech that reaches XTTS: {count['kept'] / count['speech']:.1%} of {count['speech'] * FRAME / RATE:.0f} s")
    print(f"Ends of its clips inside a word: {count['inside']} of {count['cuts']}")
    print(f"Possible cuts inside a word, or beside the wrong one: {count['wrong']} of {count['possible']}")
    print(f"For comparison, cuts every {_SECONDS[1]} s inside a word: {count['blind_inside']} of {count['blind']}")


if __name__ == "__main__":
    main()
