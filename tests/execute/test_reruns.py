import json
import random
import shutil

import pandas as pd
import pytest
import soundfile
import torch

import ttsray
from tests.projects import Project, snapshot
from ttsray.audio import decode
from ttsray.core import storage
from ttsray.store.dataset import open_dataset
from ttsray.store.verify import find_problems
from ttsray.train import SpeechDataset


def everything(*ids):
    return dict.fromkeys(("decode", "speech", "voice"), sorted(ids))


def test_edits_that_need_no_audio(project, forbid_ray, monkeypatch):
    silent = project.add()
    soundfile.write(project.audio(silent), [0.0] * len(project.waves[silent]), 16_000)
    rejected = {silent: "silent"}
    first = project.prepare()
    assert (first.rows_in, first.rows_kept, first.rows_rejected, first.rows_encoded) == (13, 12, 1, 12)
    project.check(rejected)
    *_, a, b, c, _ = project.rows
    forbid_ray()
    monkeypatch.setattr(decode, "_open", lambda ref: pytest.fail("the run opened audio"))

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


def test_only_new_replaced_and_repaired_audio_is_encoded(project):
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


def test_one_encoders_settings_recompute_its_columns_alone(project):
    project.on_device = True
    project.prepare()
    old = sorted(project.rows)
    project.size = 100
    added = project.add()
    project.prepare()
    assert project.work() == everything(*old, added) | {"voice": [added]}
    project.check()


def test_full_shards_are_left_alone(project, forbid_ray):
    project.samples = 20_000
    for _ in range(300):
        project.add()
    project.prepare(shard_mb=1)
    forbid_ray()
    project.first_id = 2  # every row is written again, now in shards of the smaller size
    project.prepare(shard_mb=0.06)
    before = set(snapshot(project.out / "data"))
    assert len(before) >= 5
    project.rows[next(iter(project.rows))]["text"] = "edited."
    project.prepare(shard_mb=0.06)
    assert 1 <= len(before - set(snapshot(project.out / "data"))) <= 2  # the row's own, and a small one
    project.check()


def test_a_large_loss_stops_before_anything_changes(project, forbid_ray):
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


def test_pt_files_follow_the_stored_columns(project, forbid_ray):
    project.prepare()
    forbid_ray()
    edited, deleted, *_ = project.rows
    project.prepare(pt="clips")
    project.prepare(pt="shards")
    notes = project.out / "pt" / "notes.txt"
    notes.write_text("mine")
    before = snapshot(project.out / "pt")

    project.rows[edited]["text"] = "edited."
    (project.out / "pt" / f"{deleted}.pt").unlink()
    assert "pt/ lacks 1 of its files" in find_problems(open_dataset(project.out))[0]
    project.prepare()
    after = snapshot(project.out / "pt")
    assert {path.stem for path in after if after[path] != before[path]} == {edited, deleted}
    (listed,) = (torch.load(path, weights_only=True) for path in (project.out / "pt-shards").iterdir())
    assert len(listed) == len(project.rows)
    for item in listed:
        expected = project.expected()[item["id"]]
        for saved in (item, torch.load(project.out / "pt" / f"{item['id']}.pt", weights_only=True)):
            for name in ("text_tokens", "speech_tokens", "speaker_emb"):
                assert saved[name].tolist() == expected[name]


def test_pt_files_are_put_right_when_their_notes_are_lost_or_one_is_empty(project, forbid_ray):
    project.prepare(pt="clips")
    forbid_ray()
    removed, emptied, *_ = project.rows
    (project.out / "pt" / f"{emptied}.pt").write_bytes(b"")
    project.prepare()
    assert len(torch.load(project.out / "pt" / f"{emptied}.pt", weights_only=True)) == 4
    shutil.rmtree(project.out / ".ttsray")
    del project.rows[removed]
    project.prepare()
    assert {path.stem for path in (project.out / "pt").iterdir()} == set(project.rows)

    (project.out / "pt-shards").mkdir()
    (project.out / "pt-shards" / "mine.pt").write_text("mine")
    with pytest.raises(ttsray.UsageError, match="did not write"):
        project.prepare(pt="shards")
    shutil.rmtree(project.out / "data")
    project.rows = {emptied: project.rows[emptied]}
    assert "10 to remove" in str(project.prepare(dry_run=True))
    with pytest.raises(ttsray.TtsrayError, match="10 of the 11 rows"):
        project.prepare()


@pytest.mark.parametrize("harm", ["delete", "flip"])
def test_a_damaged_shard_is_found_and_rebuilt(project, harm):
    project.prepare(shard_mb=0.02)
    shard = open_dataset(project.out).info.shards[0]
    path = project.out / shard.name
    data = bytearray(path.read_bytes())
    data[len(data) // 3] ^= 1
    path.unlink() if harm == "delete" else path.write_bytes(data)
    assert shard.name in find_problems(open_dataset(project.out))[0]
    assert project.prepare(shard_mb=0.02).rows_encoded == shard.rows
    project.check()


def test_limits_reject_rows_and_max_rejected_fails_the_run(project, forbid_ray):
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


def test_a_forgotten_recipe_is_refused_untouched(project):
    project.prepare()
    before = snapshot(project.out)
    with pytest.raises(ttsray.UsageError, match=r"made with the recipe recipe\. Give --recipe"):
        ttsray.prepare(project.manifest, project.out)
    assert snapshot(project.out) == before


def test_a_newer_format_is_refused_untouched(tmp_path):
    project = Project(tmp_path, clips=1)
    project.out.mkdir()
    (project.out / "dataset.json").write_text(json.dumps({"format": "ttsray", "format_version": 2}))
    with pytest.raises(ttsray.UsageError, match=r"format version 2.*Upgrade ttsray"):
        project.prepare()
    assert [path.name for path in project.out.iterdir()] == ["dataset.json"]


class Interrupted(BaseException):
    pass


@pytest.mark.parametrize("seed", range(2))
def test_any_edits_and_interruptions_end_equal_to_a_fresh_run(project, monkeypatch, seed):
    rng = random.Random(seed)
    options = {"pt": "clips", "shard_mb": 0.02, "allow_shrink": True}
    edits = [
        lambda id: project.add(),
        lambda id: project.record(id),
        lambda id: project.rows.pop(id),
        lambda id: project.rows[id].update(text=f"text {rng.randrange(99)}."),
        lambda id: project.rows[id].update(speaker=rng.choice(["anna", "ben"])),
        lambda id: setattr(project, "first_id", rng.randint(1, 2)),
        lambda id: setattr(project, rng.choice(["size", "stride"]), rng.choice([61, 62])),
    ]

    def interrupting(function, changes_left):
        def wrapper(*args, **kwargs):
            changes_left[0] -= 1
            if changes_left[0] < 0:
                raise Interrupted
            return function(*args, **kwargs)

        return wrapper

    project.prepare(**options)
    before = project.published()
    for _ in range(5):
        for edit in rng.choices(edits, k=2):
            edit(rng.choice(sorted(project.rows)))
        changes_left = [rng.randrange(25)]
        with monkeypatch.context() as patch:
            for name in ("write_bytes", "move", "delete"):
                patch.setattr(storage, name, interrupting(getattr(storage, name), changes_left))
            try:
                project.prepare(**options)
            except Interrupted:
                assert project.published() in (before, project.expected())
        before = project.published()

    def outcome():
        project.prepare(**options)
        project.check()
        table = pd.read_parquet(project.out / "data").sort_values("id", ignore_index=True)
        return table, {path.name: path.read_bytes() for path in (project.out / "pt").iterdir()}

    table, files = outcome()
    shutil.rmtree(project.out)
    fresh_table, fresh_files = outcome()
    pd.testing.assert_frame_equal(table, fresh_table)
    assert files == fresh_files


def test_a_sources_arrays_are_trained_on_and_follow_edits(project, forbid_ray):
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
