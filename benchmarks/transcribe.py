"""How well long recordings become clips, on real speech that was joined so that every span is known.

python -m benchmarks.transcribe build CORPUS DIR       writes DIR/tune, DIR/score and DIR/draw-1 to DIR/draw-5
ttsray transcribe DIR/score/recordings --out OUT --model openai/whisper-base
python -m benchmarks.transcribe plain DIR/score plain.jsonl
python -m benchmarks.transcribe score DIR/score OUT plain.jsonl

CORPUS holds ljspeech/, libritts-filelist/ and libritts-tree/. The other speech and the music are Debian's packages
asterisk-core-sounds-{en,es,fr,it,ru}, the same with -wav, and asterisk-moh-opsound-wav. Tune rules on DIR/tune only.
"""

import argparse
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from benchmarks.joined_speech import PARTS, RATE, build

Clip = dict[str, Any]  # audio, start_s, end_s, text, speaker

_EDGE_S = 0.02  # a cut this near a pause is in it
_AUDIBLE_S = 0.1
_DOUBT_S = 0.6  # in the estimated time of a word
_WORD = re.compile(r"\w+")


def score(truth: dict[str, Any], clips: list[Clip], say: Callable[[str], object] = lambda _: None) -> dict[str, str]:
    """The table's rows. ``say`` gets a line for each fault."""
    count, labels = Counter[str](), Counter[tuple[str, str | None]]()
    for name, recording in truth.items():
        own = sorted((clip for clip in clips if clip["audio"].endswith("/" + name)), key=lambda clip: clip["start_s"])
        spoken = recording["spoken"]
        for each in spoken:
            if each["is_written"] and not recording["under"]:
                kept_s = sum(_sounding_s(each, clip["start_s"], clip["end_s"]) for clip in own)
                count.update(clean_s=(whole_s := _sounding_s(each)), kept_s=kept_s)
                if kept_s < 0.9 * whole_s:
                    say(f"lost {whole_s - kept_s:.1f} s: {name} {each['sounding'][0][0]:.2f} {each['text']}")
        for clip in own:
            span, where = (clip["start_s"], clip["end_s"]), f"{name} {clip['start_s']:.2f}-{clip['end_s']:.2f}"
            heard = [each for each in spoken if _sounding_s(each, *span) >= _AUDIBLE_S]
            voices = {each["voice"] for each in heard}
            runs = [run for each in spoken for run in each["sounding"]]
            inside = sum(start + _EDGE_S < cut < end - _EDGE_S for cut in span for start, end in runs)
            faults = {"inside": inside, "two_voices": len(voices) > 1, "no_speech": not voices}
            if recording["has_text"]:
                faults["wrong_words"], words = min(_word_errors(clip["text"], heard, *span))
                count.update(words=words)
            count.update(faults, clips=1)
            labels.update([(*voices, clip["speaker"])] if len(voices) == 1 else [])
            for fault in filter(faults.get, faults):
                say(f"{fault} {faults[fault]}: {where} {clip['text']!r}; spoken: {[each['text'] for each in heard]}")
    if count["clips"] != len(clips):
        raise SystemExit("Some clips are not from this part's recordings.")

    def share(part: float, whole: float) -> str:
        return f"{part / max(whole, 1):.1%} ({part:,.0f} of {whole:,.0f})"

    return {
        "Clean speech kept (s)": share(count["kept_s"], count["clean_s"]),
        "Cuts inside a word": share(count["inside"], 2 * count["clips"]),
        "Kept clips with two voices": share(count["two_voices"], count["clips"]),
        "Kept clips with no speech": share(count["no_speech"], count["clips"]),
        "Words right, against book or subtitles": share(count["words"] - count["wrong_words"], count["words"]),
        "Kept clips under their voice's main label": share(_under_main_label(labels), labels.total()),
    }


def _sounding_s(spoken: dict[str, Any], start_s: float = 0, end_s: float = np.inf) -> float:
    return sum(max(min(end, end_s) - max(start, start_s), 0) for start, end in spoken["sounding"])


def _word_errors(text: str, heard: list[dict[str, Any]], start_s: float, end_s: float) -> Iterator[tuple[int, int]]:
    """The edits and the number of true words, for each place in the text at which the cuts may lie."""
    words, given = [_WORD.findall(each["text"].lower()) for each in heard], _WORD.findall(text.lower())
    whole = list(itertools.chain(*words))
    places = itertools.product(_places(heard[0], start_s), _places(heard[-1], end_s)) if heard else [(0, 0)]
    for first, last in places:
        true = whole[first : len(whole) - len(words[-1]) + last] if heard else []
        yield Levenshtein.distance(given, true), len(true)


def _places(spoken: dict[str, Any], cut_s: float) -> list[int]:
    """How many words may lie before a cut. Within a joined clip that is estimated: at punctuation, if any is near."""
    text, before_s, whole_s = spoken["text"], _sounding_s(spoken, 0, cut_s), _sounding_s(spoken)
    words = list(_WORD.finditer(text))
    if before_s < _AUDIBLE_S or before_s > whole_s - _AUDIBLE_S:
        return [0 if before_s < _AUDIBLE_S else len(words)]
    weights = np.cumsum([len(word[0]) * (5 if word[0].isdigit() else 1) + 1 for word in words])
    off_s = np.abs(weights[:-1] / weights[-1] * whole_s - before_s)
    near = [int(at) + 1 for at in np.flatnonzero(off_s <= max(_DOUBT_S, off_s.min(initial=np.inf)))] or [0]
    return [at for at in near if re.search("[.,;:!?…]", text[words[at - 1].end() : words[at].start()])] or near


def _under_main_label(labels: Counter[tuple[str, str | None]]) -> int:
    """A label is the main one of one voice at most, or a single label for all would be perfect."""
    voices, names = (list({pair[side] for pair in labels}) for side in (0, 1))
    table = np.array([[labels[voice, name] for name in names] for voice in voices], ndmin=2)
    return int(table[linear_sum_assignment(table, maximize=True)].sum())


def plain(recordings: list[Path], model: str) -> Iterator[Clip]:
    """Silero at its defaults, neighbours joined up to 20 s, then Whisper on each clip. It knows no text or speaker."""
    import soundfile
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    detector, processor = load_silero_vad(), WhisperProcessor.from_pretrained(model)
    whisper = WhisperForConditionalGeneration.from_pretrained(model).eval()
    for path in recordings:
        sound, spans = soundfile.read(path, dtype="float32")[0], []
        for found in get_speech_timestamps(torch.from_numpy(sound), detector, max_speech_duration_s=20):
            if spans and found["start"] - spans[-1][1] < 0.5 * RATE and found["end"] - spans[-1][0] <= 20 * RATE:
                spans[-1][1] = found["end"]
            else:
                spans.append([found["start"], found["end"]])
        spans = [(start, end) for start, end in spans if end - start >= 2 * RATE]
        inputs = processor([sound[start:end] for start, end in spans], sampling_rate=RATE, return_tensors="pt")
        tokens = whisper.generate(inputs.input_features, task="transcribe")
        for (start, end), text in zip(spans, processor.batch_decode(tokens, skip_special_tokens=True), strict=True):
            yield {"audio": str(path), "start_s": start / RATE, "end_s": end / RATE, "text": text, "speaker": None}


def _clips(result: Path) -> list[Clip]:
    from ttsray.store.dataset import open_dataset

    if result.is_dir():
        return open_dataset(result).read(["audio", "start_s", "end_s", "text", "speaker"]).to_pylist()
    return list(map(json.loads, result.read_text("utf-8").splitlines()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=("build", "plain", "score"))
    parser.add_argument("folder", type=Path, help="CORPUS for build, else a part")
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument("--share", type=Path, default=Path("/usr/share"), help="where Debian's packages lie")
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--faults", action="store_true", help="list each fault")
    args = parser.parse_args()
    if args.action == "build":
        for part in PARTS:
            build(args.folder, args.share, args.results[0] / part, part)
        return
    truth = json.loads((args.folder / "truth.json").read_text("utf-8"))
    if args.action == "plain":
        clips = plain([args.folder / "recordings" / name for name in truth], args.model)
        args.results[0].write_text("".join(json.dumps(clip) + "\n" for clip in clips), "utf-8")
        return
    scores = [score(truth, _clips(result), print if args.faults else lambda _: None) for result in args.results]
    print(f"{len(truth)} recordings, {sum(each['length_s'] for each in truth.values()) / 60:.1f} minutes.\n")
    print("| Measure |", " | ".join(result.name for result in args.results), "|\n|---|" + "---|" * len(scores))
    for measure in scores[0]:
        print(f"| {measure} |", " | ".join(each[measure] for each in scores), "|")


if __name__ == "__main__":
    main()
