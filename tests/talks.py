"""Recordings of made-up sentences, and a recipe that cuts and transcribes them with no model.

Sentence N is noise at the level N, so any stretch of audio says which sentences it holds.
"""

import json

import numpy as np
import soundfile
import yaml

import ttsray
from ttsray.audio.decode import decode
from ttsray.core.errors import Rejection
from ttsray.steps import Audio, Column, Step
from ttsray.steps.segmenter import DURATION, Clip, Cut, Segmenter, Sound, name_by_times
from ttsray.store.dataset import open_dataset

RATE = 8000
SENTENCE_S, PAUSE_S = 0.5, 0.2
LEVELS = 1024


def sentences_in(samples):
    levels = np.round(np.abs(samples) * LEVELS).astype(int)
    return tuple(dict.fromkeys(levels[levels > 0].tolist()))


def voice_of(sentence):
    return "anna" if sentence // 100 % 2 == 0 else "ben"


def words(sentences):
    return "heard " + " ".join(map(str, sentences))


class Sentences(Segmenter):
    kind: str = "sentences"
    per_clip: int = 2
    min_duration_s: float = 0.4
    splits = True
    not_fingerprinted = ("per_clip", "min_duration_s")

    def outputs(self):
        return [DURATION]

    def load(self, files, device):
        def cuts(ref, header):
            edges = np.flatnonzero(np.diff(decode(ref)[0] != 0, prepend=False, append=False)).reshape(-1, 2) / RATE
            groups = [edges[first : first + self.per_clip] for first in range(0, len(edges), self.per_clip)]
            spans = [(round(group[0, 0] - 0.05, 3), round(group[-1, 1] + 0.05, 3)) for group in groups]
            return [Cut(start, round(end - start, 3), name=name_by_times(start, end)) for start, end in spans]

        return cuts

    def read(self, ref, cut):
        sound = Sound(*decode(ref._replace(start_s=cut.offset_s, end_s=cut.offset_s + cut.duration_s)))
        return Clip(sound, sound, {"duration_s": cut.duration_s})


class Heard(Step):
    runs_on = "cpu"

    def inputs(self):
        return [Audio(RATE)]

    def outputs(self):
        return [Column("asr_text", "string", role="measure"), Column("speaker", "string")]

    def load(self, files, device):
        def run(batch):
            heard = list(map(sentences_in, batch["audio"]))
            return {"asr_text": list(map(words, heard)), "speaker": [self.speaker_of(own[0]) for own in heard]}

        return run

    def speaker_of(self, sentence):
        return voice_of(sentence)


class Written(Step):
    """Like ``match``, it makes the text or rejects the clip."""

    unwritten: int | None = None

    def inputs(self):
        return ["asr_text"]

    def outputs(self):
        return [Column("text", "string")]

    def load(self, files, device):
        def text(heard):
            return Rejection("text_mismatch", heard) if str(self.unwritten) in heard.split() else heard

        return lambda batch: {"text": list(map(text, batch["asr_text"]))}


class Talks:
    """Two folders of files, each with a manifest that states no ids. Unless ``cut``, a file is one clip."""

    def __init__(self, folder, *, cut):
        self.corpus, self.out, self.recipe = folder / "corpus", folder / "out", folder / "recipe.yaml"
        self.files, self.textless, self.cut, self.settings = {}, set(), cut, []
        self._counts = {"anna": 0, "ben": 100}
        steps = {name: {"kind": f"{__name__}:{kind}"} for name, kind in (("asr", "Heard"), ("text", "Written"))}
        recipe = steps | {"audio": {"kind": f"{__name__}:Sentences"}}
        self.recipe.write_text(
            yaml.safe_dump(recipe if cut else {"audio": {"kind": "clips"}, "text": {"kind": "plain"}})
        )

    def record(self, name, count=None, voice="anna"):
        """Returns its new sentences."""
        sentences = []
        for _ in range(count or (6 if self.cut else 1)):
            self._counts[voice] += 1 if self._counts[voice] % 100 < 99 else 101
            sentences.append(self._counts[voice])
        self.write(name, tuple(sentences))
        return tuple(sentences)

    def write(self, name, sentences):
        pieces = [pause := np.zeros(round(PAUSE_S * RATE))]
        for sentence in sentences:
            pieces += [
                np.random.default_rng(sentence).choice([-1, 1], round(SENTENCE_S * RATE)) * sentence / LEVELS,
                pause,
            ]
        self.path(name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(self.path(name), np.concatenate(pieces), RATE, subtype="FLOAT")
        self.files[name] = sentences

    def path(self, name):
        return self.corpus / f"{name}.wav"

    def rename(self, name, new_name):
        self.path(new_name).parent.mkdir(exist_ok=True)
        self.path(name).rename(self.path(new_name))
        self.files[new_name] = self.files.pop(name)

    def delete(self, name):
        self.path(name).unlink()
        del self.files[name]

    def correct(self, *lines, header="id,text,speaker,drop"):
        (self.out / "corrections.csv").write_text("\n".join([header, *lines, ""]))

    def prepare(self, **options):
        manifests = {}
        for name, sentences in sorted(self.files.items()):
            row = {"audio": self.path(name).name, "text": "" if sentences in self.textless else words(sentences)}
            row = {"audio": row["audio"]} if self.cut else row | {"speaker": voice_of(sentences[0])}
            manifests.setdefault(self.path(name).with_name("list.jsonl"), []).append(json.dumps(row))
        for manifest, lines in manifests.items():
            manifest.write_text("\n".join(lines))
        options |= {"settings": self.settings, "allow_shrink": True, "progress": False}
        return ttsray.prepare(list(manifests), self.out, self.recipe, **options)

    def rows(self):
        """The published rows, by the sentences that their audio holds."""
        rows = {}
        for row in open_dataset(self.out).read().to_pylist():
            samples, _ = soundfile.read(row["audio"])
            span = slice(*(row[end] and round(row[end] * RATE) for end in ("start_s", "end_s")))
            rows[sentences_in(samples[span])] = row
        return rows

    def column(self, name):
        return {sentences: row[name] for sentences, row in self.rows().items()}
