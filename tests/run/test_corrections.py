"""Corrections lie over the sources on every run, and cost no encoding."""

import pytest

import ttsray
from ttsray.store.dataset import open_dataset


def correct(project, *lines, header="id,text,speaker,language,drop"):
    (project.out / "corrections.csv").write_text("\n".join([header, *lines, ""]), "utf-8")
    project.log()
    return ttsray.update(project.out, progress=False)


def test_they_apply_and_can_be_taken_back(quick_project):
    project = quick_project
    project.prepare()
    manifest, original = project.manifest.read_bytes(), {id: dict(row) for id, row in project.rows.items()}
    first, second, *gone = list(project.rows)[:8]
    summary = correct(project, f"{first},other words.,,de,", f"{second},,ben,,no", *(f"{id},,,,X" for id in gone))
    assert (summary.rows_encoded, summary.rejected_by_reason, project.work()) == (0, {"dropped": 6}, {})
    project.rows[first]["text"], project.rows[second]["speaker"] = "other words.", "ben"
    project.check(dict.fromkeys(gone, "dropped"))
    languages = open_dataset(project.out).read(["id", "language"]).to_pylist()
    assert [row for row in languages if row["language"]] == [{"id": first, "language": "de"}]

    assert correct(project).rows_encoded == 0 and project.manifest.read_bytes() == manifest
    project.rows = original
    project.check()


def test_a_row_with_no_text_gets_one(quick_project):
    id = quick_project.add(text="")
    assert quick_project.prepare().rejected_by_reason == {"empty_text": 1}
    assert correct(quick_project, f"{id},found.", header="id,text").rows_encoded == 1
    quick_project.rows[id]["text"] = "found."
    quick_project.check()


def test_lost_zeros_count_only_where_one_row_fits(quick_project):
    project = quick_project
    for id in ("0042", "007", "07", "5", "05"):
        project.add(id)
    project.prepare()
    summary = correct(project, "42,x", "7,x", "5,x", "clip40001,x", header="id,drop")
    project.check({"0042": "dropped", "5": "dropped"})
    assert "no row has 2 ids" in str(summary) and "line 3: '7'" in str(summary)
    assert "line 5: 'clip40001' (nearest: 'clip400" in str(summary)


def test_a_named_file_is_remembered_and_must_be_there(quick_project):
    project, file = quick_project, quick_project.folder / "mine.tsv"
    with pytest.raises(ttsray.UsageError, match=r"mine\.tsv"):
        project.prepare(corrections=file)
    file.write_text("id\tdrop\nclip4003\tyes\n")
    assert project.prepare(corrections=file).rows_encoded == 11
    file.write_text("id\tdrop\nclip4004\tyes\n")
    assert ttsray.update(project.out).rows_encoded == 1
    project.check({"clip4004": "dropped"})


def test_dropped_rows_do_not_hide_lost_ones_or_count_as_faults(quick_project):
    project = quick_project
    project.prepare(max_rejected=0.05)
    ids = list(project.rows)
    assert correct(project, *(f"{id},1" for id in ids[:4]), header="id,drop").rows_kept == 8
    for id in ids[4:7]:
        project.audio(id).unlink()
    with pytest.raises(ttsray.TtsrayError, match="--allow-shrink"):
        ttsray.update(project.out)
