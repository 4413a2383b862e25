"""Whatever the user corrects, and whatever becomes of the files, each correction stays with its sound."""

import os
import random

import pytest

from tests.in_process import run_in_process, use_tiny_blocks, use_tiny_tables
from tests.talks import Talks, voice_of, words
from ttsray.review.session import Session

SEEDS = int(os.environ.get("TTSRAY_HISTORIES", "1"))
NAMES = [f"{folder}/{name}" for folder in "ab" for name in ("001", "002", "003", "004")]


class CorrectedHistory:
    """It knows the corrections by sentence, and nothing of ids but what the last run published."""

    def __init__(self, talks, seed):
        self.talks, self.rng = talks, random.Random(seed)
        self.texts, self.speakers, self.merges, self.dropped = {}, {}, {}, set()
        self.rows, self.untouched, self.names = {}, {}, iter(range(10**6))
        talks.record("b/001"), talks.record("b/002", voice="ben")
        self.anchor = talks.record("b/stays", 1)

    def change_files(self):
        talks, rng = self.talks, self.rng
        name = rng.choice([name for name in NAMES if name in talks.files] or [None])
        free = rng.choice([name for name in NAMES if name not in talks.files] or [None])
        other = rng.choice(NAMES)
        changes = [self.move, lambda: talks.settings.append(f"audio.per_clip={rng.randint(1, 4)}")][: 1 + talks.cut]
        if free:
            changes += 2 * [lambda: talks.record(free, voice=rng.choice(["anna", "ben"]))]
        if name:
            changes += [lambda: talks.delete(name), lambda: talks.record(name), lambda: os.utime(talks.path(name))]
        if name and free:
            changes += 2 * [lambda: talks.rename(name, free)]
        if name and other in talks.files and other != name:
            changes += [lambda: (talks.rename(name, "b/x"), talks.rename(other, name), talks.rename("b/x", other))]
        rng.choice(changes)()

    def move(self):
        self.talks.corpus = self.talks.corpus.rename(f"{self.talks.corpus}+")

    def correct(self, page):
        rng, name = self.rng, f"name{next(self.names)}"
        sentences = rng.choice(sorted(set(self.rows) - {self.anchor}) or [None])
        if not sentences:
            return
        (clip,) = page.clips([self.rows[sentences]["id"]])

        def edit(field, value):
            page.edit(clip["id"], field, value, clip["correction"][field])

        action = rng.choice(["text", "text", "no text", "speaker", "drop", "drop", "merge"])
        if action == "text":
            self.texts[sentences] = name
            edit("text", name)
        elif action == "no text":
            if self.texts.pop(sentences, None):
                edit("text", None)
        elif action == "speaker":
            self.speakers |= dict.fromkeys(sentences, name)
            edit("speaker", name)
        elif action == "drop":
            is_dropped = clip["correction"]["drop"] == "yes"
            self.dropped = self.dropped - set(sentences) if is_dropped else self.dropped | set(sentences)
            edit("drop", None if is_dropped else "yes")
        else:
            source = clip["speaker"]
            self.speakers |= {one: name for one, speaker in self.speakers.items() if speaker == source}
            self.merges |= {voice: name for voice in ("anna", "ben") if self.merges.get(voice, voice) == source}
            page.merge(source, name)

    def speaker_of(self, sentence):
        return self.speakers.get(sentence) or self.merges.get(voice_of(sentence), voice_of(sentence))

    def run(self):
        talks, before = self.talks, self.rows
        talks.prepare()
        self.rows = talks.rows()
        recorded = {sentence for sentences in talks.files.values() for sentence in sentences}
        assert sorted(one for sentences in self.rows for one in sentences) == sorted(recorded - self.dropped)
        assert all(own in self.rows for own in self.texts if set(own) <= recorded - self.dropped)
        for sentences, row in self.rows.items():
            assert row["text"] == self.texts.get(sentences, words(sentences))
            assert {row["speaker"]} == set(map(self.speaker_of, sentences))
            earlier, key = before.get(sentences), "recording" if talks.cut else "id"
            assert not earlier or earlier["audio"] != row["audio"] or earlier[key] == row[key]

        page = Session(str(talks.out))
        for row, clip in zip(self.rows.values(), page.clips([row["id"] for row in self.rows.values()]), strict=True):
            assert (clip["text"], clip["speaker"], clip["correction"]["drop"]) == (row["text"], row["speaker"], None)
        return page

    def play(self, runs):
        for _ in range(runs):
            page = self.run()
            for _ in range(self.rng.randrange(4)):
                self.correct(page)
            for _ in range(self.rng.randrange(3)):
                self.change_files()
        self.run()
        assert "Nothing had changed" in str(self.talks.prepare())


@pytest.mark.parametrize("cut", [False, True], ids=["clips", "recordings"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_no_correction_is_on_other_sound_and_no_dropped_sound_returns(tmp_path, monkeypatch, seed, cut):
    run_in_process(monkeypatch)
    if seed % 8 == 0 and not cut:
        use_tiny_blocks(monkeypatch, spread=True)
        use_tiny_tables(monkeypatch)
    CorrectedHistory(Talks(tmp_path, cut=cut), seed).play(runs=7)
