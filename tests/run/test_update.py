"""`update` repeats the command that made a dataset, and `prepare` says where it departs from it."""

import json
import os
import shlex
from importlib.metadata import version
from pathlib import Path

import pytest

import ttsray
from tests import manual
from tests.projects import snapshot
from ttsray.cli.app import main
from ttsray.recipes.load import later_settings
from ttsray.store.dataset import open_dataset


@pytest.fixture
def typed(quick_project, monkeypatch):
    """Prepared with relative paths and a setting, and then left for another folder."""
    project = quick_project
    project.save()
    monkeypatch.chdir(project.folder)
    ttsray.prepare("corpus/list.jsonl", "out", "recipe.yaml", settings=["speech.size=77"], pt="clips", progress=False)
    project.size = 77
    project.log()
    monkeypatch.chdir(project.control)
    return project


def write_manifest(project):
    project.manifest.write_text("".join(json.dumps(row) + "\n" for row in project.rows.values()))


def test_it_repeats_sources_and_settings_from_any_folder(typed):
    before = snapshot(typed.out)
    assert ttsray.update("../out").rows_encoded == 0 and snapshot(typed.out) == before
    new = typed.add()
    write_manifest(typed)
    assert ttsray.update(typed.out).rows_encoded == 1
    typed.check()
    assert (typed.out / "pt" / f"{new}.pt").exists() and os.getcwd() == str(typed.control)


def test_settings_go_on_top_and_are_kept(typed, capsys):
    manual.run_command(["ttsray", "update", "../out", "--set", "speaker.stride=31"])
    assert "speaker.stride: 61 before, 31 now" in capsys.readouterr().err
    typed.stride = 31
    typed.check()
    assert "speech" not in typed.work()
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["update", "../out", "--json"])
    assert json.loads(capsys.readouterr().out)["rows_encoded"] == 0
    typed.check()


def test_a_path_in_a_setting_starts_where_it_is_typed(typed):
    typed.first_id = 5
    original = (typed.folder / "letters.json").read_bytes()
    recipe = (typed.folder / "recipe.yaml").read_bytes()
    typed.save()
    (typed.folder / "letters.json").rename("other.json")
    (typed.folder / "letters.json").write_bytes(original)
    (typed.folder / "recipe.yaml").write_bytes(recipe)
    assert ttsray.update(typed.out, settings=["text.model=other.json"]).rows_encoded == 0
    typed.check()


@pytest.mark.parametrize(
    ("earlier", "later", "both"),
    [
        (["a.x=1", "a.y=2"], ["a.x=3"], ["a.y=2", "a.x=3"]),
        (["a.x=1", "b.x=1"], ["a.kind=other"], ["b.x=1", "a.kind=other"]),
        (["a.x=1"], ["a.kind=same"], ["a.x=1", "a.kind=same"]),
    ],
)
def test_a_new_kind_forgets_the_old_kinds_settings(earlier, later, both):
    assert later_settings(earlier, later, {"a": {"kind": "same"}}) == both


def test_prepare_lists_what_differs_before_it_starts(typed, capsys):
    recipe = typed.folder / "recipe.yaml"
    ttsray.prepare(typed.manifest, typed.out, recipe, encoding="latin-1", as_typed=True, dry_run=True)
    lines = capsys.readouterr().err.splitlines()
    assert lines[1:3] == ["  speech.size: 77 before, 6561 now", "  --encoding: utf-8 before, latin-1 now"]


def test_an_added_source_starts_where_it_is_typed_and_stays(typed):
    new = typed.add()
    Path("more.jsonl").write_text(json.dumps(typed.rows[new] | {"path": str(typed.audio(new))}))
    manual.run_command(["ttsray", "update", "../out", "--add", "more.jsonl", "--add", "../corpus/list.jsonl"])
    typed.check()
    assert ttsray.update(typed.out).rows_in == ttsray.update(typed.out, add="more.jsonl").rows_in == 13


def test_the_options_of_transcribe_need_a_transcribed_dataset(typed):
    with pytest.raises(ttsray.UsageError, match="options of transcribe"):
        ttsray.update(typed.out, speakers=2)


def test_a_folder_that_is_gone_is_named_with_the_command(typed, tmp_path_factory):
    moved = typed.folder.rename(tmp_path_factory.mktemp("moved") / "project")
    with pytest.raises(ttsray.UsageError, match="which is gone") as error:
        ttsray.update(moved / "out")
    os.chdir(moved)
    typed.control.joinpath("log").mkdir(parents=True)
    (typed.folder / "letters.json").write_bytes((moved / "letters.json").read_bytes())
    manual.run_command(shlex.split(str(error.value).splitlines()[-1]))
    assert list(typed.work()) == ["decode"] and open_dataset(moved / "out").info.command["folder"] == str(moved)


def test_a_log_names_each_stage(quick_project, capsys):
    manual.run_command(["ttsray", *quick_project.arguments()])
    stages = [line.split()[0] for line in capsys.readouterr().err.splitlines() if not line[0].isdigit()]
    assert stages == ["Reading", "Finding", "Looking", "Computing", "Comparing", "Writing", "Writing"]


def test_the_version(capsys):
    manual.run_command(["ttsray", "--version"])
    assert capsys.readouterr().out == f"ttsray {version('ttsray')}\n"
