import json

import pandas as pd
import pytest
import soundfile

import ttsray
from tests.projects import Project, find_problems, snapshot
from ttsray.audio import decode
from ttsray.report import excerpts
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset


def everything(*ids):
    return dict.fromkeys(("decode", "speech", "voice"), sorted(ids))


def test_edits_that_need_no_audio(tmp_path, forbid_ray, monkeypatch):
    project = Project(tmp_path, on_device=False)
    silent = project.add()
    soundfile.write(project.audio(silent), [0.0] * len(project.waves[silent]), 16_000)
    rejected = {silent: "silent"}
    first = project.prepare(in_process=True)
    assert (first.rows_in, first.rows_kept, first.rows_rejected, first.rows_encoded) == (13, 12, 1, 12)
    project.check(rejected)
    *_, a, b, c, _ = project.rows
    forbid_ray()
    monkeypatch.setattr(decode, "_open", lambda ref: pytest.fail("the run opened audio"))
    monkeypatch.setattr(excerpts, "_read", lambda ref: excerpts.Excerpt("AAAA", ""))  # for a clip new on the page

    before = snapshot(project.out)
    assert project.prepare().rows_encoded == 0
    assert snapshot(project.out) == before

    def edit_text():
        project.rows[a]["text"] = "another text."

    def edit_speaker():
        project.rows[b]["speaker"] = "ben"

    def change_tokenizer():
        project.first_id = 7

    def add_column():
        project.rows[c]["gender"] = "female"

    def reorder():
        project.rows = dict(reversed(project.rows.items()))

    def remove_row():
        del project.rows[c]

    for edit in (edit_text, edit_speaker, change_tokenizer, add_column, reorder, remove_row):
        edit()
        assert project.prepare().rows_encoded == 0
        assert project.work() == {}
        project.check(rejected)
        assert ("gender" in pd.read_parquet(project.out / "data")) == (edit in (add_column, reorder))
        assert "data:audio/mpeg" in (project.out / "report.html").read_text()


def test_only_new_replaced_and_repaired_audio_is_encoded(quick_project):
    project = quick_project
    replaced, broken, *_ = project.rows
    project.audio(broken).write_bytes(b"not audio")
    project.prepare()
    project.check({broken: "audio_unreadable"})

    added = project.add()
    project.record(replaced)
    project.record(broken)
    before = snapshot(project.out)
    plan = project.prepare(dry_run=True)
    assert plan.rows_encoded == 3 and "3 to compute" in str(plan) and "10 up to date" in str(plan)
    assert snapshot(project.out) == before

    assert project.prepare().rows_encoded == 3
    assert project.work() == everything(added, replaced, broken)
    project.check()
    assert len(list((project.out / "data").iterdir())) == 1, "a small addition is merged into the small shard"


def test_one_encoders_settings_recompute_its_columns_alone(quick_project):
    project = quick_project
    project.on_device = True
    project.prepare()
    old = sorted(project.rows)
    project.size = 100
    added = project.add()
    project.prepare()
    assert project.work() == everything(*old, added) | {"voice": [added]}
    project.check()


def test_full_shards_are_left_alone(quick_project, forbid_ray):
    project = quick_project
    project.samples = 20_000
    for _ in range(100):
        project.add()
    project.prepare(shard_mb=1)
    forbid_ray()
    project.first_id = 2  # every row is written again, now in shards of the smaller size
    project.prepare(shard_mb=0.025)
    before = set(snapshot(project.out / "data"))
    assert len(before) >= 5
    project.rows[next(iter(project.rows))]["text"] = "edited."
    project.prepare(shard_mb=0.025)
    assert 1 <= len(before - set(snapshot(project.out / "data"))) <= 2  # the row's own, and a small one
    project.check()


def test_a_large_loss_stops_before_anything_changes(quick_project, forbid_ray):
    project = quick_project
    project.prepare(pt="clips")
    forbid_ray()
    gone = list(project.rows)[:2]
    for id in gone:
        project.audio(id).unlink()
    before = snapshot(project.out)
    with pytest.raises(ttsray.TtsrayError, match=r"2 of the 12 rows .* --allow-shrink"):
        project.prepare()
    assert snapshot(project.out) == before

    project.prepare(allow_shrink=True)
    project.check(dict.fromkeys(gone, "audio_missing"))
    assert {path.stem for path in (project.out / "pt").iterdir()} == set(project.rows) - set(gone)


@pytest.mark.parametrize("harm", ["delete", "flip"])
def test_a_damaged_shard_is_found_and_rebuilt(quick_project, harm):
    project = quick_project
    project.prepare(shard_mb=0.02)
    shard = open_dataset(project.out).info.shards[0]
    path = project.out / shard.name
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.unlink() if harm == "delete" else path.write_bytes(data)
    assert shard.name in find_problems(open_dataset(project.out))[0]
    assert project.prepare(shard_mb=0.02).rows_encoded == shard.rows
    project.check()


def test_limits_reject_rows_and_max_rejected_fails_the_run(quick_project, forbid_ray):
    project = quick_project
    long, foreign, *_ = project.rows
    project.rows[long]["text"] = "a" * 21
    project.rows[foreign]["text"] = "café."
    summary = str(project.prepare(settings=["limits.text_tokens=20"]))
    assert "U+00E9" in summary and f"{long} (21)" in summary
    forbid_ray()
    strict = {"settings": ["limits.text_tokens=20", "limits.reject_over=true", "limits.reject_lost=true"]}
    project.prepare(**strict, allow_shrink=True, max_rejected=0.2)
    project.check({long: "too_many_tokens", foreign: "unknown_characters"})
    with pytest.raises(ttsray.TtsrayError, match="2 of 12 rows were rejected"):
        project.prepare(**strict, max_rejected=0.1)


def test_a_forgotten_recipe_is_refused_untouched(quick_project):
    project = quick_project
    project.prepare()
    before = snapshot(project.out)
    with pytest.raises(ttsray.UsageError, match=r"made with the recipe recipe\. .*ttsray update .*give --recipe"):
        ttsray.prepare(project.manifest, project.out)
    assert snapshot(project.out) == before


def test_a_newer_format_is_refused_untouched(tmp_path):
    project = Project(tmp_path, clips=1)
    project.out.mkdir()
    (project.out / "dataset.json").write_text(json.dumps({"format": "ttsray", "format_version": 2}))
    with pytest.raises(ttsray.UsageError, match=r"format version 2.*Upgrade ttsray"):
        project.prepare()
    assert [path.name for path in project.out.iterdir()] == ["dataset.json"]


def test_a_sources_arrays_are_trained_on_and_follow_edits(quick_project, forbid_ray):
    project = quick_project
    first, second, *_ = project.rows
    project.rows[first]["codes"], project.rows[second]["codes"] = [[1, 2, 3], [4, 5, 6]], [[7], [8]]
    project.prepare()
    forbid_ray()
    project.rows[second]["codes"] = [[9, 9], [8, 8]]
    project.prepare()
    data = SpeechDataset(project.out, columns=["codes"])
    batch = data.collate([data[0], data[1], data[2]])
    assert batch["codes"].tolist() == [[[1, 2, 3], [4, 5, 6]], [[9, 9, 0], [8, 8, 0]], [[0, 0, 0], [0, 0, 0]]]
    assert batch["codes_lengths"].tolist() == [3, 2, 0]
