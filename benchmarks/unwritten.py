"""How many clips with speech that their text lacks are flagged ``unwritten_speech``, and how many clean ones.

    python -m benchmarks.unwritten CORPORA [--model small] [--parts meetings,casual,read] [--each 8]

CORPORA is as for ``benchmarks.word_times``, with the folder ``meetings`` of ``benchmarks.conversations``. The meetings
have no transcript, so they are model-labelled: Whisper writes the text, and wav2vec2 says whether it hears more.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from rapidfuzz.distance import Levenshtein

from benchmarks.conversations import clean_speech, read_rttm
from benchmarks.letters import Letters, spelled
from benchmarks.speech_clips import Clip, corpus_clips, prompt_clips
from benchmarks.word_times import Bench, report, run
from ttsray.core.model_files import ModelFinder
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.nets.shapes import RATE
from ttsray.steps.recognition import Whisper
from ttsray.steps.segmenters.pauses import stretches
from ttsray.text.words import MOST_UNWRITTEN_S

_HOP = RATE // 100  # also the step of the meetings' turns
_LONGEST_S, _SHORTEST_HOPS, _PAUSE_HOPS = 7, 250, 15
_BESIDE_WORD_S = 0.041


def is_flagged(bench: Bench, wave: np.ndarray, text: str, language: str = "en") -> bool:
    return bench.align(wave, text, language)["unwritten_s"] > MOST_UNWRITTEN_S


def between(wave: np.ndarray, start_s: float, end_s: float) -> np.ndarray:
    return wave[round(start_s * RATE) : round(end_s * RATE)]


def in_clips(wave: np.ndarray) -> list[np.ndarray]:
    """Cut where it is quietest, until each is short."""
    if len(wave) <= _LONGEST_S * RATE:
        return [wave]
    energy = np.square(wave[: len(wave) // _HOP * _HOP]).reshape(-1, _HOP).sum(1)
    quietest = np.convolve(energy[_SHORTEST_HOPS:-_SHORTEST_HOPS], np.ones(_PAUSE_HOPS), "valid").argmin()
    cut = (_SHORTEST_HOPS + quietest + _PAUSE_HOPS // 2) * _HOP
    return [*in_clips(wave[:cut]), *in_clips(wave[cut:])]


def one_voice_clips(bench: Bench) -> Iterator[np.ndarray]:
    folder = bench.corpora / "meetings"
    for name, truth in read_rttm(sorted(folder.glob("*.rttm"))).items():
        wave = Clip("", "en", folder / f"{name}.flac", "").wave()
        for start, end in stretches(clean_speech(np.array(list(truth.values())))):
            yield from in_clips(wave[start * _HOP : end * _HOP])


def further_words(letters: Letters, wave: np.ndarray, words: list[str]) -> list[str]:
    """What wav2vec2 hears between two of the ``words`` or at an end, and what it hears mostly outside their times."""
    heard = letters.hear(wave)
    own = letters.words(heard)
    starts_s, ends_s = letters.spans_s(heard, words).T
    edits = list(Levenshtein.opcodes(spelled(" ".join(words)).split("|"), [word for word, _ in own]))
    further = set()
    for before, edit, after in zip([None, *edits], edits, [*edits[1:], None], strict=False):
        if edit.tag == "insert" and all(other is None or other.tag == "equal" for other in (before, after)):
            further.update(range(edit.dest_start, edit.dest_end))
    for number, (_, times_s) in enumerate(own):
        is_inside = (times_s[:, None] >= starts_s - _BESIDE_WORD_S) & (times_s[:, None] < ends_s + _BESIDE_WORD_S)
        if is_inside.any(1).mean() <= 0.5:
            further.add(number)
    return [own[number][0] for number in sorted(further)]


def meetings(bench: Bench) -> None:
    step, letters, waves = Whisper(model=bench.model), Letters(), list(one_voice_clips(bench))
    recognise = step.load(step.find_files(ModelFinder()), "cpu")
    texts = recognise({"audio": waves, LANGUAGE_CODE: ["en"] * len(waves)})["asr_text"]
    lacking, whole = [], []
    for wave, text in zip(waves, texts, strict=True):
        row = bench.align(wave, text, "en")
        further = further_words(letters, wave, row["spoken_words"])
        flagged = row["unwritten_s"] > MOST_UNWRITTEN_S
        (lacking if further else whole).append(flagged)
        if flagged != bool(further):
            print(f"  missed {further}: {text}" if further else f"  flagged: {text}")
    report("Flagged, meeting clips in which wav2vec2 hears more than Whisper wrote", lacking)
    report("Flagged, the other meeting clips", whole)


def casual(bench: Bench) -> None:
    whole, lacking, ums = [], [], []
    for wave, words in bench.casual():
        whole.append(is_flagged(bench, wave, " ".join(word for *_, word in words)))
        if own_ums := [between(wave, start, end) for start, end, word in words if word == "um"]:
            lacking.append(is_flagged(bench, wave, " ".join(word for *_, word in words if word != "um")))
            ums += own_ums
    report("Flagged, unscripted clips with all their words", whole)
    report("Flagged, unscripted clips whose text lacks an um", lacking)

    wave, words = next(bench.casual())  # it is fast, and has no filler
    text = " ".join(word for *_, word in words)
    places_s = [start for (_, end, _), (start, *_) in itertools.pairwise(words) if start == end]
    fillers, restarts = [], []
    for place_s, um in zip(bench.sample(places_s, bench.each), itertools.cycle(ums)):
        place = round(place_s * RATE)
        fillers.append(is_flagged(bench, np.insert(wave, place, um[: RATE * 35 // 100]), text))
        restarts.append(is_flagged(bench, np.insert(wave, place, between(wave, place_s, place_s + 0.4)), text))
    report("Flagged, 0.35 s of the speaker's own um inside running speech", fillers)
    report("Flagged, 0.4 s said twice inside running speech", restarts)


def read(bench: Bench) -> None:
    corpus = list(corpus_clips(bench.corpora))
    for name, clips in (("read clips", corpus), ("telephone prompts", list(prompt_clips(bench.each)))):
        flagged = [is_flagged(bench, clip.wave(), clip.text, clip.language) for clip in clips]
        report(f"Flagged, clean {name}", flagged)
        print("".join(f"  {clip.path}\n" for clip, flag in zip(clips, flagged, strict=True) if flag), end="")

    restarts, omissions = [], []
    for clip in bench.sample([clip for clip in corpus if clip.language == "en"], bench.each):
        wave, words = clip.wave(), clip.text.split()
        restarted = np.concatenate([between(wave, 0, 0.6), np.zeros(RATE // 7, np.float32), wave])
        restarts.append(is_flagged(bench, restarted, clip.text))
        words.remove(max(words[1:-1], key=len))
        omissions.append(is_flagged(bench, wave, " ".join(words)))
    report("Flagged, read clips with a false start of 0.6 s", restarts)
    report("Flagged, read clips whose text lacks its longest word", omissions)


if __name__ == "__main__":
    run(__doc__, {"meetings": meetings, "casual": casual, "read": read})
