import contextlib
import io
import json
import shlex
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import soundfile
import typer
from tokenizers import Tokenizer, models

import ttsray
from tests.corpora import sound, write
from tests.text_files import saved, voice_tokenizer
from tests.tiny_tasks import make_tasks
from ttsray.cli.check import check
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.run import workers


@pytest.fixture
def run(capfd):
    app = typer.Typer()
    app.command()(check)

    def run(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        output = capfd.readouterr()
        assert output.err == ""
        return output.out

    return run


@pytest.fixture
def corpus(tmp_path):
    names = ["good", "empty", "text", "tiny", "gone"]
    records = [{"path": f"{name}.wav", "text": "One\u2028\x1b[2J.", "speaker": "anna"} for name in names]
    records += [{"path": "good.wav", "offset": 1, "duration": 2, "text": "Two."}, {"path": "cut.mp3", "text": "Six."}]
    files = {"good.wav": 1.8, "empty.wav": b"", "text.wav": "No audio here.", "tiny.wav": 220 / 8000}
    manifest = "\n".join(map(json.dumps, records))
    return write(tmp_path, {"list.jsonl": manifest, "cut.mp3": sound(2, "MP3")[:300], **files})


def test_rows(run, corpus):
    rows = [json.loads(line) for line in run(corpus, "--rows").splitlines()]
    assert rows[4] == {
        "id": "gone",
        "audio": str(corpus.parent / "gone.wav"),
        "text": "One\u2028\x1b[2J.",
        "speaker": "anna",
        "language": None,
        "line": 5,
        "reason": "audio_missing",
    }
    reasons = [None, "audio_empty", "audio_unreadable", "too_short", "audio_missing", "span_past_end"]
    assert [row["reason"] for row in rows] == [*reasons, "audio_unreadable"]


def test_summary(run, corpus):
    output = run(corpus)
    for part in (
        "jsonl",
        "path (as audio)",
        "7 (1 usable, 6 with problems)",
        "1.8 s",
        "8000 Hz",
        "anna",
        "line 4: 0.02",
    ):
        assert part in output
    assert "\x1b" not in output


@pytest.mark.parametrize("written", ["DUMMY/p1/a.wav", "C:\\My voice\\p1\\a.wav", "p1/a"])
def test_the_suggested_option_finds_the_audio(run, capfd, tmp_path, written):
    source = write(tmp_path, {"list.txt": f"{written}|One.", "my sounds/p1/a.wav": 1})
    with pytest.raises(TtsrayError, match="1 audio_missing") as caught:
        run(source)
    assert caught.value.exit_status == 1
    option = shlex.split(capfd.readouterr().out.rpartition(", add ")[2])[:2]
    assert "1 usable" in run(source, *option)


def test_audio_alone_needs_a_recipe_without_text(run, tmp_path):
    write(tmp_path, {"anna/a.wav": 1})
    with pytest.raises(UsageError, match="--recipe rvc"):
        run(tmp_path)
    assert "1 usable" in run(tmp_path, "--recipe", "rvc")


def test_a_recipe_adds_its_limits_and_needs_neither_ray_nor_torch(tmp_path):
    vocabulary = {token: index for index, token in enumerate(["[START]", "[STOP]", "[UNK]", "[SPACE]", *"Cafe."])}
    Tokenizer(models.BPE(vocabulary, [], unk_token="[UNK]")).save(str(tmp_path / "tokenizer.json"))
    source = write(tmp_path, {"list.txt": "a|Café.\nb|Cafe.\nc|Cafe.", "a.wav": 1, "b.wav": 35, "c.wav": 41})
    script = (
        "import sys, typer; from ttsray.cli.check import check; app = typer.Typer(); app.command()(check);"
        "app(standalone_mode=False); assert not {'ray', 'torch'} & set(sys.modules)"
    )
    options = ["--recipe", "chatterbox", "--models", tmp_path, "--set", "audio.max_duration_s=40"]
    done = subprocess.run([sys.executable, "-c", script, source, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "U+00E9" in done.stdout and "b (876)" in done.stdout and "too_long: 1" in done.stdout


@pytest.mark.parametrize(("recipe", "usable"), [("ttts", ["a"]), ("sliced.yaml", ["a", "b"])])
def test_check_and_a_dry_run_judge_alike(run, tmp_path, monkeypatch, recipe, usable):
    monkeypatch.chdir(tmp_path)
    hush = io.BytesIO()
    soundfile.write(hush, np.zeros(8000), 8000, format="WAV")
    files = {
        "list.txt": "a|One.\nb|Two.\nc|Six.\nd|Ten.",
        "a.wav": 1,
        "b.wav": 1,
        "c.wav": 0.05,
        "d.wav": hush.getvalue(),
    }
    write(
        tmp_path,
        files | {"a.wav.melvq.pth": b"codes", "c.wav.melvq.pth": b"codes", "sliced.yaml": "audio: {kind: slices}"},
    )
    settings = [f"text.model={saved(voice_tokenizer(), tmp_path / 'bpe.json')}"] if recipe == "ttts" else []
    output = run("list.txt", "--rows", "--recipe", recipe, *(f"--set={setting}" for setting in settings))
    reasons = {row["id"]: row["reason"] for row in map(json.loads, output.splitlines())}
    plan = ttsray.prepare("list.txt", "out", recipe, settings=settings, dry_run=True, progress=False)
    assert [id for id, reason in reasons.items() if not reason] == usable and plan.recordings_kept == len(usable)
    assert Counter(filter(None, reasons.values())) == plan.rejected_by_reason


@pytest.mark.parametrize("options", [[], ["--rows"]], ids=["summary", "rows"])
def test_many_blocks_print_what_one_does(run, corpus, tmp_path, monkeypatch, options):
    gone = write(tmp_path, {"more.txt": "".join(f"far/{n}.wav|s{n % 7}|Line {n} of it.\n" for n in range(40))})
    whole = run(corpus, gone, *options)
    tasks = make_tasks("pickled", tmp_path / "scratch")
    monkeypatch.setattr(workers, "Workers", lambda *_: contextlib.nullcontext(tasks))
    assert run(corpus, gone, *options) == whole
    assert len(whole.splitlines()) == 47 if options else "For far/0.wav, this was tried" in whole


def test_a_limit_is_checked_in_a_recipe_without_a_tokenizer(run, tmp_path):
    write(tmp_path, {"clips/long.wav": 2, "clips/short.wav": 1, "r.yaml": "e: {kind: rms}\nlimits: {energy: 150}"})
    assert "would cut 1 row at 150 energy frames: long (" in run(tmp_path / "clips", "--recipe", tmp_path / "r.yaml")


def test_an_over_long_row_leads_to_transcribe(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"list.txt": "a|One.\nchapter|Many words.", "a.wav": 2, "chapter.wav": 300})
    output = run("list.txt")
    assert "2 (1 usable, 1 over-long, 0 with problems)" in output and "such as chapter (300 s)" in output
    assert output.endswith(": ttsray transcribe list.txt --out list-clips\n")
    assert "transcribe" not in run("list.txt", "--recipe", "rvc")


def test_recordings_are_shown_with_their_texts_and_no_model_runs(run, tmp_path):
    write(tmp_path, {"a.wav": 40, "a.txt": "Tea is ready.", "b.wav": 1, "b.json": '{"notes": [{"text": "Tea"}]}'})
    output = run(tmp_path, "--recipe", "transcribe")
    assert f"text_file='{tmp_path}/a.txt'" in output and "(1 usable, 1 with problems)" in output
    assert "b.json holds no segments" in output


@pytest.mark.parametrize("choice", [("--language", "de"), ("--set", "audio.language=de")])
def test_the_language_chooses_among_subtitles(run, tmp_path, choice):
    cue = "WEBVTT\n\n00:00.000 --> 00:02.000\nHallo.\n"
    write(tmp_path, {"talk.wav": 3, "talk.de.vtt": cue, "talk.en.vtt": cue})
    assert "several texts" in run(tmp_path, "--recipe", "transcribe")
    assert "several texts" not in run(tmp_path, "--recipe", "transcribe", *choice)
