"""How many clips of read speech end at the end of a sentence, where that sentence fits in a clip.

ttsray transcribe FOLDER --out OUT --model openai/whisper-base
python -m benchmarks.sentence_ends OUT

FOLDER holds recordings of one reader each, with their texts. Sentences go by the text's punctuation and word times.
A clip counts only if a kept clip follows it directly, since any other ends where it must.
"""

import argparse
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ttsray.store.dataset import open_dataset
from ttsray.text.words import ends_sentence

_COLUMNS = ["recording", "start_s", "end_s", "words", "word_starts_s", "word_ends_s"]
_PADDING_S = 0.45
_LONGEST_GAP_S = 2  # a longer one may hold a rejected clip


class TimedWord(NamedTuple):
    text: str
    start_s: float
    end_s: float
    ends_clip: bool


def timed_words(clips: list[dict[str, Any]]) -> Iterator[TimedWord]:
    """Of one recording's clips, in order."""
    for clip, following in zip(clips, [*clips[1:], None], strict=True):
        is_free = following is not None and following["start_s"] - clip["end_s"] < _LONGEST_GAP_S
        words = list(zip(clip["words"], clip["word_starts_s"], clip["word_ends_s"], strict=True))
        for number, (text, start_s, end_s) in enumerate(words, 1):
            ends_clip = is_free and number == len(words)
            yield TimedWord(text, clip["start_s"] + start_s, clip["start_s"] + end_s, ends_clip)


def clip_ends(words: list[TimedWord], longest_s: float) -> Iterator[bool]:
    """For each end of a clip in a sentence that fits: whether it is the sentence's end."""
    pairs = itertools.pairwise(word.text for word in words)
    stops = [number for number, pair in enumerate(pairs, 1) if ends_sentence(*pair)]
    for first, stop in itertools.pairwise(sorted({0, *stops, len(words)})):
        if words[stop - 1].end_s - words[first].start_s + _PADDING_S <= longest_s:
            yield from (number == stop - 1 for number in range(first, stop) if words[number].ends_clip)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    dataset = open_dataset(parser.parse_args().dataset)
    clips = dataset.read(_COLUMNS).sort_by([("recording", "ascending"), ("start_s", "ascending")]).to_pylist()
    all_ends = []
    for recording, own in itertools.groupby(clips, lambda clip: clip["recording"]):
        ends = list(clip_ends(list(timed_words(list(own))), dataset.info.recipe["audio"]["max_duration_s"]))
        print(f"{recording}: {sum(ends)} of {len(ends)}")
        all_ends += ends
    print(f"All: {sum(all_ends)} of {len(all_ends)}")


if __name__ == "__main__":
    main()
