"""Quiet mishaps must neither store wrong values nor have a model compute the same ones twice."""

import errno
import io
import os
import shutil
import tarfile
import time

import pytest
import soundfile

import ttsray
from tests.projects import by_id, snapshot
from ttsray.cli.app import main
from ttsray.run.progress import Progress
from ttsray.sources.finding import locator, paths
from ttsray.steps import Rejection
from ttsray.steps.segmenters.clips import WholeClips
from ttsray.store.dataset import open_dataset

ATTIC = ".ttsray/attic"


@pytest.fixture
def project(quick_project):
    return quick_project


def encoded(project):
    """The clips that each model was given since the last run began."""
    return {step: ids for step, ids in project.work().items() if step != "decode"}


def attic(project):
    return sorted((project.out / ATTIC).glob("*.parquet"))


def hide(project, ids):
    for id in ids:
        project.audio(id).rename(project.folder / project.rows[id]["path"])


def restore(project, ids):
    for id in ids:
        (project.folder / project.rows[id]["path"]).rename(project.audio(id))


@pytest.mark.parametrize(
    ("differing", "remembered"), [("all", True), ("one, of the same length", True), ("one, of the same length", False)]
)
def test_audio_of_the_same_names_from_elsewhere_is_refused(project, monkeypatch, differing, remembered):
    project.prepare()
    if not remembered:
        (project.out / ".ttsray" / "places.json").unlink()
    (other := project.folder / "elsewhere").mkdir()
    monkeypatch.chdir(other)
    for number, id in enumerate(project.rows):
        project.audio(id).unlink()
        if differing == "all" or number == 7:
            project.waves[id] = project.waves[id][::-1].copy()
        soundfile.write(other / project.rows[id]["path"], project.waves[id], 16_000, subtype="FLOAT")

    before = snapshot(project.out / "data")
    with pytest.raises(ttsray.TtsrayError, match=f"would now be taken from {other}.*add --audio-root {other}"):
        project.prepare()
    assert encoded(project) == {} and snapshot(project.out / "data") == before

    assert project.prepare(audio_root=other).rows_encoded == (12 if differing == "all" else 1)
    project.check()
    assert project.prepare().rows_encoded == 0


@pytest.mark.parametrize("remembered", [True, False])
def test_audio_from_elsewhere_that_could_not_be_read_at_first_is_refused_later(project, monkeypatch, remembered):
    project.prepare()
    if not remembered:
        (project.out / ".ttsray" / "places.json").unlink()
    hide(project, project.rows)
    monkeypatch.chdir(project.folder)
    id = next(iter(project.rows))
    soundfile.write(project.rows[id]["path"], project.waves[id][::-1], 16_000, subtype="FLOAT")
    cue = project.cue("unreachable", id)
    assert "1 row stayed as published" in str(project.prepare())
    cue.unlink()
    with pytest.raises(ttsray.TtsrayError, match="would now be taken from"):
        project.prepare()


def test_audio_from_elsewhere_is_refused_for_rows_that_have_left(project, monkeypatch):
    project.prepare()
    gone, recorded_anew = list(project.rows)[:2]
    project.samples += 8000
    project.record(recorded_anew)
    hide(project, [gone])
    project.prepare()

    hide(project, set(project.rows) - {gone})
    monkeypatch.chdir(project.folder)
    soundfile.write(path := project.rows[gone]["path"], project.waves[gone][::-1], 16_000, subtype="FLOAT")
    with pytest.raises(ttsray.TtsrayError, match=f"would now be taken from .*: {gone} was read"):
        project.prepare()
    soundfile.write(path, project.waves[gone], 16_000, subtype="FLOAT")
    assert project.prepare().rows_encoded == 0, "the attic's earlier take of a row is no reason to refuse"
    project.check()


def test_the_same_audio_from_elsewhere_and_other_paths_in_the_manifest_are_not_refused(project, monkeypatch):
    project.prepare()
    (other := project.folder / "elsewhere" / "new").mkdir(parents=True)
    monkeypatch.chdir(other.parent)
    for id in project.rows:
        project.audio(id).rename(other.parent / project.rows[id]["path"])
    assert project.prepare().rows_encoded == 0
    for id, row in project.rows.items():
        project.record(id)
        row["path"] = f"take-2-{row['path']}"
        (project.manifest.parent / row["path"].removeprefix("take-2-")).rename(project.audio(id))
    assert project.prepare().rows_encoded == 12
    project.check()


@pytest.mark.parametrize("when", ["its header", "its samples"])
def test_a_file_that_is_replaced_during_a_run_and_then_restored_gets_its_own_values(project, monkeypatch, when):
    id = list(project.rows)[5]
    saved = shutil.copy2(project.audio(id), project.folder)

    def replace():
        soundfile.write(project.audio(id), project.waves[id][::-1][:3000], 16_000, subtype="FLOAT")

    with monkeypatch.context() as patch:
        hook, real = ("load", WholeClips.load) if when == "its header" else ("read", WholeClips.read)
        patch.setattr(WholeClips, hook, lambda *arguments: (replace(), real(*arguments))[1])
        project.prepare()
    project.check({id: "read_error"})
    shutil.copy2(saved, project.audio(id))
    assert project.prepare().rows_encoded == 1
    project.check()


@pytest.mark.parametrize("mishap", ["move", "touch", "rename", "pack"])
def test_audio_is_known_by_its_content(project, mishap):
    project.prepare()
    if mishap == "move":
        project.manifest = project.manifest.parent.rename(project.folder / "moved") / project.manifest.name
    elif mishap == "touch":
        for id in project.rows:
            os.utime(project.audio(id), (1, 1))
    elif mishap == "rename":
        for id in list(project.rows):
            project.audio(id).rename(project.manifest.parent / f"new-{id}.wav")
            project.rows[f"new-{id}"] = project.rows.pop(id) | {"id": f"new-{id}", "path": f"new-{id}.wav"}
            project.waves[f"new-{id}"] = project.waves.pop(id)
    else:
        with tarfile.open(archive := project.folder / "clips.tar", "w") as tar:
            for id, row in project.rows.items():
                tar.add(project.audio(id), f"{id}.wav")
                (info := tarfile.TarInfo(f"{id}.txt")).size = len(row["text"])
                tar.addfile(info, io.BytesIO(row["text"].encode()))
                row["speaker"] = None
    source = archive if mishap == "pack" else project.manifest
    project.save(), project.log()
    assert ttsray.prepare(source, project.out, project.folder / "recipe.yaml", progress=False).rows_encoded == 0
    assert project.work() == {"decode": sorted(project.rows)}
    project.check()
    assert attic(project) == []
    ttsray.prepare(source, project.out, project.folder / "recipe.yaml", progress=False)
    assert project.work() == {}


def test_a_copy_among_new_clips_gets_only_the_step_that_it_lacks(project):
    project.prepare()
    original, new = next(iter(project.rows)), [project.add() for _ in range(3)]
    project.rows["copy"] = project.rows[original] | {"id": "copy", "path": "copy.wav"}
    shutil.copy(project.audio(original), project.audio("copy"))
    del project.rows[original]
    project.waves["copy"] = project.waves.pop(original)
    project.size = 100
    project.prepare()
    assert encoded(project) == {"speech": sorted(project.rows), "voice": sorted(new)}
    project.check()


@pytest.mark.parametrize("fault", ["looking", "decoding"])
def test_a_passing_fault_leaves_published_rows_in_place(project, monkeypatch, fault):
    project.prepare()
    before, ids, real = project.published(), list(project.rows)[3:6], locator.file_stamp

    def throttled(location):
        if location in [str(project.audio(id)) for id in ids]:
            raise OSError(errno.EIO, "503 Slow Down")
        return real(location)

    project.record(ids[0])
    project.rows[ids[0]]["text"] = "the new take."
    project.first_id = 2
    with monkeypatch.context() as patch:
        if fault == "looking":
            patch.setattr(locator, "file_stamp", throttled)
        for id in ids if fault == "decoding" else ():
            os.utime(project.audio(id), (1, 1))
            project.cue("unreachable", id)
        summary = project.prepare()
    assert (summary.rows_kept, summary.rows_rejected, summary.rows_encoded) == (12, 0, 0)
    assert "Warning: 3 rows stayed as published" in str(summary)
    assert project.published() == {
        id: row | {"text_tokens": [token + 1 for token in row["text_tokens"]]} for id, row in before.items()
    }
    for cue in project.control.glob("unreachable*"):
        cue.unlink()
    assert project.prepare().rows_encoded == 1
    project.check()


def test_a_row_that_cannot_be_read_for_a_new_step_leaves_and_keeps_its_values(project):
    project.prepare()
    id = next(iter(project.rows))
    project.size, cue = 100, project.cue("unreachable", id)
    project.prepare()
    project.check({id: "read_error"})
    cue.unlink()
    project.prepare()
    assert encoded(project) == {"speech": [id]}
    project.check()


def test_rows_that_left_come_back_at_no_cost_until_pruned(project, capsys):
    project.prepare()
    gone = list(project.rows)[:5]
    hide(project, gone)
    assert "kB of unused results, kept for 30 days" in str(project.prepare(allow_shrink=True))
    project.check(dict.fromkeys(gone, "audio_missing"))
    restore(project, gone[:3])
    project.prepare()
    assert project.work() == {}

    with pytest.raises(SystemExit):
        main(["prune", str(project.out), "--older-than", "1"])
    assert "Freed 0.0 kB" in capsys.readouterr().out and len(attic(project)) == 1
    with pytest.raises(SystemExit):
        main(["prune", str(project.out)])
    restore(project, gone[3:])
    assert project.prepare().rows_encoded == 2
    project.check()


def test_adding_a_step_that_reads_a_new_column_sends_nothing_to_the_attic(project):
    project.prepare()
    for row in project.rows.values():
        row["mood"] = "calm"
    judge = {"kind": "tests.toy_steps:CpuToy", "makes": "judged", "rate": 16_000, "reads": ["mood"]}
    project.more = {"judge": judge}
    project.prepare()
    assert "judged" in open_dataset(project.out).schema().names
    assert attic(project) == []


def test_values_leave_the_attic_after_thirty_days(project, monkeypatch):
    project.prepare()
    project.rows.popitem()
    project.prepare()
    now = time.time()
    for days, files in ((29, 1), (31, 0)):
        monkeypatch.setattr(time, "time", lambda days=days: now + days * 86_400)
        project.prepare()
        assert len(attic(project)) == files


def test_the_columns_of_a_step_that_was_turned_off_or_changed_come_back(project):
    project.prepare()
    project.prepare(settings=["speech=null"])
    assert "speech_tokens" not in open_dataset(project.out).schema().names
    (kept,) = attic(project)
    assert b"speech_tokens" in kept.read_bytes() and b"speaker_emb" not in kept.read_bytes(), "no second copy"
    project.stride = 62
    project.prepare()
    assert encoded(project) == {"voice": sorted(project.rows)}
    project.check()
    project.stride = 61
    project.prepare()
    assert project.work() == {}
    project.check()
    assert len(attic(project)) == 1


def test_a_row_that_a_limit_rejected_is_not_encoded_again_when_the_limit_is_lifted(project):
    long = project.add(text="a" * 21)
    project.prepare(settings=["limits.text_tokens=20", "limits.reject_over=true"])
    project.check({long: "too_many_tokens"})
    assert project.prepare().rows_encoded == 0
    project.check()


def test_speakers_keep_their_numbers_while_their_step_is_off(project):
    project.more = {"numbers": {"kind": "ids"}}
    project.prepare()
    project.add(speaker="aaron")
    for settings in ([], ["numbers=null"], []):
        project.prepare(settings=settings)
    rows = open_dataset(project.out).read(["speaker", "speaker_id"]).to_pylist()
    assert {row["speaker"]: row["speaker_id"] for row in rows} == {"anna": 0, "aaron": 1}


@pytest.mark.parametrize("damage", ["cut short", "in its footer"])
def test_a_damaged_file_in_the_attic_costs_only_its_rows(project, damage):
    project.prepare()
    gone = [next(iter(project.rows))]
    hide(project, gone)
    project.prepare()
    (kept,) = attic(project)
    data = kept.read_bytes()
    kept.write_bytes(data[:100] if damage == "cut short" else data[:-2008] + b"\xff" * 2000 + data[-8:])
    restore(project, gone)
    assert project.prepare().rows_encoded == 1 and attic(project) == []
    project.check()


def test_an_interrupted_runs_rows_outlast_a_run_that_finds_their_audio_unmounted(project, monkeypatch):
    def stop(self, clips, audio_s):
        raise KeyboardInterrupt

    first = next(iter(project.rows))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "advance", stop)
        project.prepare()
    assert encoded(project)["speech"] == [first]
    hide(project, [first])
    project.prepare()
    restore(project, [first])
    assert project.prepare().rows_encoded == 0
    project.check()


@pytest.mark.parametrize("also", ["", ".ttsray"])
def test_a_lost_description_is_rebuilt(project, also):
    project.more = {"numbers": {"kind": "ids"}}
    project.prepare()
    project.add(speaker="aaron")
    project.prepare()
    before = open_dataset(project.out)
    rows = by_id(before.read())
    (project.out / "dataset.json").unlink()
    if also:
        shutil.rmtree(project.out / also)
    assert project.prepare().rows_encoded == 0
    assert project.published() == rows and attic(project) == []
    assert also or open_dataset(project.out).info == before.info


def test_a_lost_description_lifts_no_guard(project):
    project.prepare()
    (project.out / "dataset.json").unlink()
    with pytest.raises(ttsray.UsageError, match="give --recipe"):
        ttsray.prepare("anything", project.out)
    hide(project, list(project.rows)[:3])
    with pytest.raises(ttsray.TtsrayError, match=r"3 of the \d+ rows .* would be lost"):
        project.prepare()


def test_small_losses_add_up_until_they_are_allowed(project):
    ids = [*project.rows, *(project.add() for _ in range(20))]
    project.prepare()
    hide(project, ids[:2])
    project.prepare()
    hide(project, ids[2:4])
    with pytest.raises(ttsray.TtsrayError, match=r"2 of the 30 rows .* after 2 whose audio went missing"):
        project.prepare()

    restore(project, ids[:1])
    project.prepare()
    hide(project, ids[4:5])
    with pytest.raises(ttsray.TtsrayError, match="after 3 whose"):
        project.prepare()
    del project.rows[ids[1]]  # no longer listed
    project.prepare()

    hide(project, ids[5:6])
    project.prepare(allow_shrink=True)
    hide(project, ids[6:8])
    assert project.prepare().rows_kept == 25


def test_rows_that_are_taken_off_the_list_do_not_add_up(project):
    project.prepare()
    for _ in range(3):
        project.rows.popitem()
        project.prepare()
    project.check()


def test_an_audit_that_fails_leaves_the_commit_and_no_old_report(project, monkeypatch):
    def fail(*_, **__):
        raise MemoryError("no room")

    project.prepare()
    (project.out / "report.html").write_text("of twelve rows")
    project.add()
    monkeypatch.setattr("ttsray.run.run.write_report", fail)
    assert "its audit failed (MemoryError: no room). Try: ttsray report" in str(project.prepare())
    assert not (project.out / "report.html").exists()
    project.check()


def test_a_fault_at_every_look_is_not_taken_for_missing_audio(project, monkeypatch):
    (disk := project.folder / "disk").mkdir()
    for id, row in project.rows.items():
        project.audio(id).rename(disk / row["path"])
    monkeypatch.chdir(disk)
    project.prepare()

    def look(location, real=paths.file_stamp):
        if location.startswith(str(disk)):
            raise OSError(errno.EIO, "I/O error")
        return real(location)

    for module in (locator, paths):
        monkeypatch.setattr(module, "file_stamp", look)
    monkeypatch.setattr(locator, "_PAUSES_S", ())
    assert "12 rows stayed as published" in str(project.prepare())


def test_a_row_stays_in_spite_of_a_fault_though_its_twin_could_be_read(project, monkeypatch):
    first, twin, *_ = project.rows
    shutil.copy(project.audio(first), project.audio(twin))
    project.prepare()

    def read(self, ref, cut, real=WholeClips.read):
        if ref.location == str(project.audio(twin)):
            raise Rejection("read_error", "the network is down")
        return real(self, ref, cut)

    monkeypatch.setattr(WholeClips, "read", read)
    for id in (first, twin):
        os.utime(project.audio(id), (1, 1))
    assert project.prepare().rows_kept == 12


def test_renamed_files_among_many_new_ones_are_not_taken_for_a_loss(project):
    project.prepare()
    for id in list(project.rows)[:2]:
        project.audio(id).rename(project.manifest.parent / f"new-{id}.wav")
        project.rows[f"new-{id}"] = project.rows.pop(id) | {"id": f"new-{id}", "path": f"new-{id}.wav"}
        project.waves[f"new-{id}"] = project.waves.pop(id)
    added = [project.add() for _ in range(5)]
    assert project.prepare().rows_encoded == len(added)
    project.check()
