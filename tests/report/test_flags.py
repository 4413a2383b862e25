import random
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.datasets import selected_ids, write_dataset
from tests.report.corpus import (
    by_telephone,
    demo_clips,
    encode,
    plant,
    read_clip,
    read_clips,
    store,
    trials,
    with_heard,
    with_noise,
)
from ttsray.audio.resample import resample
from ttsray.report import write_report
from ttsray.store.audit import voices
from ttsray.store.select import Selection

REAL = Path(__file__).parents[3] / "shared" / "corpus"


def audit(out, rows, **info):
    """Each flag's rows by id, as flags.parquet has them."""
    counts = write_report(store(out, list(rows), **info))
    found = defaultdict(dict)
    for row in pq.read_table(out / "flags.parquet").to_pylist():
        found[row["flag"]][row["id"]] = row
    assert counts == {flag: len(rows) for flag, rows in found.items()}
    return dict(found)


def flagged(out, rows, **info):
    return {flag: set(rows) for flag, rows in audit(out, rows, **info).items()}


def takes(clips, count, rng):
    """Other takes of each clip: faster or slower, at another level, with noise and some silence."""
    noise = np.random.default_rng(rng.getrandbits(32))
    for clip in clips:
        for take in range(count):
            samples = resample(clip["samples"], 16_000, rng.randrange(15_200, 16_801, 200))
            samples = np.pad(samples, (rng.randrange(8000), rng.randrange(8000)))
            samples = samples + noise.normal(0, rng.uniform(0, 0.002), len(samples))
            yield clip | {"id": f"{clip['id']}_{take}", "samples": samples * rng.uniform(0.3, 1.5)}


def rates(tmp_path, clips, planted):
    """The share of planted faults that got their own flag, and the share of clean clips that got any."""
    found = flagged(tmp_path / "out", encode(clips, tmp_path))
    caught = [clip_id in found.get(flag, ()) for clip_id, flag in planted.items()]
    blamed = set().union(*found.values()) - set(planted)
    return np.mean(caught), len(blamed) / (len(clips) - len(planted))


def test_a_right_transcript_is_not_flagged_where_an_earlier_release_took_its_speech_for_pause(tmp_path):
    rows = encode(demo_clips()[:8], tmp_path)
    for row in rows[6:]:
        row["speaking_s"] *= 1.7 / 7.9
    rows[6]["text"] *= 3
    assert flagged(tmp_path / "out", rows)["speaking_rate"] == {rows[6]["id"]}


def test_planted_faults_are_found(tmp_path):
    rng = random.Random(0)
    clips = list(takes(demo_clips(), 9, rng))
    planted = plant(clips, 12, rng)
    recall, false_share = rates(tmp_path, clips, planted)
    assert len(clips) - len(planted) >= 150
    assert recall >= 0.9 and false_share <= 0.02


@pytest.mark.skipif(not REAL.is_dir(), reason="needs real speech")
def test_planted_faults_are_found_in_real_speech(tmp_path):
    lines = (REAL / "ljspeech/metadata.csv").read_text(encoding="utf-8").splitlines()
    fields = [line.split("|") for line in lines]
    clips = [read_clip(REAL / f"ljspeech/wavs/{name}.wav", text, "LJ") for name, _, text in fields]
    clips += [clip for clip in demo_clips() if clip["speaker"] == "john"]
    planted = plant(clips, 3, random.Random(0))
    for line in (REAL / "libritts-filelist/filelist.txt").read_text(encoding="utf-8").splitlines():
        path, speaker, text = line.split("|")
        clips.append(read_clip(REAL / "libritts-filelist" / path, text, speaker))
    for clip in clips[-3:]:
        clip["speaker"], planted[clip["id"]] = "LJ", "wrong_speaker"
    recall, false_share = rates(tmp_path, clips, planted)
    assert recall >= 0.9 and false_share <= 0.02


@pytest.mark.skipif(not REAL.is_dir(), reason="needs real speech")
def test_planted_faults_are_found_among_real_speakers_of_one_clip(tmp_path):
    sources = ("ljspeech", "libritts-filelist/filelist.txt", "libritts-tree", "aishell3/data.jsonl")
    totals = trials(read_clips([str(REAL / source) for source in sources]), 30, tmp_path)
    assert totals["found", "any"] >= 0.9 * totals["planted", "any"] > 0
    assert totals["blamed", "any"] - totals["paired"] <= 0.02 * totals["clean"]


def test_clean_corpora_of_any_size_have_no_flags(tmp_path, demo):
    rng = random.Random(0)
    for size in (1, 2, 3, 4, 6, 9, 14, 24):
        assert flagged(tmp_path / str(size), rng.sample(list(demo.values()), size)) == {}


def test_a_swap_stands_out_among_four_clips(tmp_path, demo):
    demo["lj_3"]["text"], demo["john_8"]["text"] = demo["john_8"]["text"], demo["lj_3"]["text"]
    rows = [demo[name] for name in ("lj_3", "john_8", "cori_4", "lj_6")]
    assert flagged(tmp_path, rows) == {"speaking_rate": {"lj_3", "john_8"}}


def test_wrong_clips_do_not_hide_each_other(tmp_path, demo):
    for number in (3, 5, 6, 8):
        demo[f"cori_{number}"]["speaker"] = "lj"
    found = audit(tmp_path, demo.values())
    assert {flag: set(rows) for flag, rows in found.items()} == {
        "wrong_speaker": {"cori_3", "cori_5", "cori_6", "cori_8"}
    }
    for row in found["wrong_speaker"].values():
        assert "Labelled lj" in row["detail"] and "sounds like cori" in row["detail"]
        assert demo[row["other_id"]]["speaker"] == "cori"


def test_a_stranger_stands_out_in_a_corpus_of_one_speaker(tmp_path, demo):
    rows = [row for row in demo.values() if row["speaker"] == "lj"] + [demo["cori_6"] | {"speaker": "lj"}]
    assert flagged(tmp_path, rows) == {"wrong_speaker": {"cori_6"}}


def test_the_one_good_clip_of_a_label_is_not_blamed(tmp_path, demo):
    rows = [row for row in demo.values() if row["speaker"] == "lj"] + [demo["john_6"]]
    demo["lj_7"]["speaker"] = "john"
    assert flagged(tmp_path, rows) == {"wrong_speaker": {"lj_7"}}


def test_one_voice_under_two_labels(tmp_path, demo):
    for number in (2, 5, 7):
        demo[f"john_{number}"]["speaker"] = "John"
    found = audit(tmp_path, demo.values())
    assert list(found) == ["same_voice"] and set(found["same_voice"]) == {"john_2", "john_5", "john_7"}
    assert found["same_voice"]["john_2"]["detail"].startswith("John sounds like john")


def test_an_encoder_with_a_narrow_range_does_not_merge_voices(tmp_path, demo):
    rows = [row | {"speaker_emb": row["speaker_emb"] + 1} for row in demo.values()]
    assert flagged(tmp_path, rows) == {}


def test_with_too_many_speakers_the_largest_are_checked(tmp_path, demo, monkeypatch):
    monkeypatch.setattr(voices, "MAX_SPEAKERS", 2)
    monkeypatch.setattr(voices, "MAX_COMPARED", 1)
    demo["cori_5"]["speaker"] = demo["cori_6"]["speaker"] = "lj"
    demo["lj_8"]["speaker"] = "john"
    assert flagged(tmp_path, demo.values()) == {"wrong_speaker": {"cori_5", "cori_6", "lj_8"}}


def test_rates_are_judged_by_speaker_and_by_script(tmp_path):
    def row(name, speaker, text):
        return {"id": name, "speaker": speaker, "text": text, "duration_s": 5.0}

    rows = [row(f"usual{i}", "usual", "a" * (68 + i)) for i in range(9)]
    rows += [row(f"slow{i}", "slow", "a" * (44 + i)) for i in range(6)]
    rows += [row(f"zh{i}", f"zh{i}", "水" * (14 + i) + "。") for i in range(4)]
    rows += [row("digits", "usual", "In 1455, 1642 and 1789, the press stood still.")]
    rows += [row("cut", "usual", "a" * 45), row("zh-cut", "zh9", "水开了")]
    assert flagged(tmp_path, rows) == {"speaking_rate": {"cut", "zh-cut"}}


def test_long_pauses_and_room_noise_are_not_slow_speech(tmp_path):
    clips = demo_clips()[:8]
    room = np.random.default_rng(0).normal(0, 0.004, 32_000)
    clips[2]["samples"] = np.concatenate([room, clips[2]["samples"], room])
    clips[3]["samples"] = np.insert(clips[3]["samples"], 24_000, np.zeros(64_000))
    assert "speaking_rate" not in flagged(tmp_path / "out", encode(clips, tmp_path))


def test_placeholder_transcripts_are_flagged_though_they_agree(tmp_path):
    rows = [{"id": str(i), "text": "none", "duration_s": 6.0} for i in range(10)]
    assert len(flagged(tmp_path, rows)["speaking_rate"]) == 10


def test_faint_padded_and_clipped_clips(tmp_path):
    clips = demo_clips()[:8]
    clips[7]["samples"] = np.clip(clips[7]["samples"] * 20, -1, 1)
    clips[1]["samples"] = clips[1]["samples"] * 0.05
    clips[2]["samples"] = np.pad(clips[2]["samples"], (40_000, 0))
    clips[3]["samples"] = np.pad(clips[3]["samples"], (0, 40_000))
    found = flagged(tmp_path / "out", encode(clips, tmp_path))
    assert found == {"low_level": {"lj_2"}, "long_silence": {"lj_3", "lj_4"}, "clipping": {"lj_8"}}


def test_the_soundest_copy_of_a_duplicate_stays(tmp_path, demo):
    rows = [*demo.values(), demo["lj_8"] | {"id": "a", "text": "No."}, demo["lj_8"] | {"id": "lj_8 (1)"}]
    found = audit(tmp_path, rows)["duplicate_audio"]
    assert {name: row["other_id"] for name, row in found.items()} == {"a": "lj_8", "lj_8 (1)": "lj_8"}
    dataset = store(tmp_path, rows)
    write_report(dataset)
    assert selected_ids(dataset, Selection(without_flags="all")).to_pylist() == list(demo)


def test_lost_characters_and_the_trainers_limits(tmp_path):
    def row(name, text_tokens, speech_tokens, lost=""):
        tokens = {"text_tokens": [1] * text_tokens, "speech_tokens": [2] * speech_tokens}
        return {"id": name, "duration_s": 1.0, "lost_chars": lost, **tokens}

    rows = [row("full", 4, 9), row("text", 5, 9), row("speech", 1, 10), row("lost", 1, 1, "ßß€")]
    found = audit(tmp_path, rows, recipe={"name": "test", "limits": {"text_tokens": 4, "speech_tokens": 9}})
    assert {name: row["detail"] for rows in found.values() for name, row in rows.items()} == {
        "lost": "The tokenizer loses 'ß' (U+00DF), '€' (U+20AC).",
        "text": "The trainer keeps 4 of its 5 text tokens.",
        "speech": "The trainer keeps 9 of its 10 speech tokens.",
    }


def test_noise_and_a_telephone_line_are_not_taken_for_another_speaker(tmp_path, demo):
    clips, rng = demo_clips(), np.random.default_rng(0)
    noisy = [with_noise(clip, snr_db, rng) for clip, snr_db in zip(clips[1::6], (0, 5, 10, 14), strict=True)]
    narrow = [by_telephone(clip) for clip in clips[4::8]]
    rows = demo | {row["id"]: row for row in encode(noisy + narrow, tmp_path)}
    found = audit(tmp_path / "out", rows.values())
    assert list(found) == ["noisy", "low_bandwidth"]
    assert list(found["noisy"]) == [clip["id"] for clip in noisy]  # the worst first
    assert set(found["low_bandwidth"]) == {clip["id"] for clip in narrow}
    assert all(row["detail"].endswith("dB, and the limit is 18.") for row in found["noisy"].values())

    # A file of 8 kHz promises no more. And an upgrade leaves alone the rows that were stored without the estimates.
    at_8_khz = [row | {"sample_rate": 8000} for row in rows.values()]
    assert "low_bandwidth" not in flagged(tmp_path / "8k", at_8_khz)
    older = [{name: row[name] for name in row if not name.startswith("estimated_")} for row in rows.values()]
    assert not {"noisy", "low_bandwidth"} & set(flagged(tmp_path / "old", older))


def test_a_source_column_with_the_name_of_a_measure_flags_nothing(tmp_path):
    row = {"id": "a", "duration_s": 5.0, "sample_rate": 22_050, "cer": 1.0, "transcript_fault": "mine"}
    table = pa.Table.from_pylist([row | {"estimated_snr_db": 0.0, "estimated_bandwidth_hz": 100.0}])
    assert write_report(write_dataset(tmp_path, table, carried_columns=table.column_names[3:])) == {}


def test_transcripts_that_the_recogniser_heard_otherwise(tmp_path, demo):
    heard = {name: row["text"] for name, row in demo.items()}
    heard["lj_3"], heard["john_8"] = heard["cori_5"], heard["john_8"] + " Thank you."
    rows = with_heard(demo.values(), heard)
    parts = {"check": {"fingerprint": "f", "columns": ["cer", "transcript_fault"]}}
    found = audit(tmp_path, rows, parts=parts, recipe={"name": "test", "check": {"max_cer": 0.5}})
    assert list(found) == ["wrong_transcript"]
    swapped, cut = found["wrong_transcript"].values()
    assert swapped["id"] == "lj_3" and swapped["detail"].endswith("of the letters differ, and the limit is 50%.")
    assert (cut["id"], cut["detail"]) == ("john_8", "The text lacks words at the end.")
