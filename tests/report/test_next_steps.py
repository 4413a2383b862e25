"""The commands under "What next" run as they are printed, and do what they promise."""

import html
import json
import re
import shlex

import pytest
import soundfile

import ttsray
from tests import free_steps, manual
from tests.codec_models import tiny_mimi
from tests.in_process import run_in_process
from tests.report.corpus import demo_clips, store
from ttsray.recipes.load import load_recipe
from ttsray.report import write_report
from ttsray.review.server import Server
from ttsray.steps.recognition.plausible import Plausible
from ttsray.store.dataset import open_dataset


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """In a folder whose name a shell would misread. Its paths are relative, and need an option."""
    run_in_process(monkeypatch, report=True)
    folder = tmp_path / "Anna's $HOME & <co>"
    (folder / "sound").mkdir(parents=True)
    monkeypatch.chdir(folder)
    clips = demo_clips()
    rows = [{"id": clip["id"], "audio": f"{clip['id']}.wav", "text": clip["text"]} for clip in clips[:8:3]]
    for clip in clips[:8:3]:
        soundfile.write(f"sound/{clip['id']}.wav", clip["samples"], 16_000)
    rows += [rows[1] | {"id": "the copy"}, {"id": "gone", "audio": "gone.wav", "text": "Lost."}]
    (folder / "my list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder


def commands(out):
    found = re.findall(r'<pre class="(\w+)">(.*?)</pre>', (out / "report.html").read_text(), re.DOTALL)
    return [(language, html.unescape(command)) for language, command in found]


def run(command, monkeypatch, *more):
    """From another folder than the one where the dataset was made."""
    monkeypatch.chdir("/")
    words = shlex.split(command)
    if words[0] == "cd":
        assert words[2] == "&&"
        monkeypatch.chdir(words[1])
        words = words[3:]
    manual.run_command([*words, *more])


def one(out, part):
    (command,) = [command for _, command in commands(out) if part in command]
    return command


def test_each_command_runs_as_printed(corpus, monkeypatch, capsys):
    out, served = corpus / "data set", []
    settings = [free_steps.SETTINGS[1], "acoustics=null", "audio.min_duration_s=2", "audio.max_duration_s=5"]
    ttsray.prepare("my list.jsonl", "data set", "clips", settings=settings, audio_root="sound")
    assert open_dataset(out).info.counts.rejected_by_reason == {"too_short": 1, "too_long": 1, "audio_missing": 1}
    monkeypatch.setattr(Server, "run", lambda self: served.append(self.address))
    names = {}
    for language, command in commands(out):
        if language == "python":
            exec(command, names)
        elif "--check-transcripts" not in command:
            run(command, monkeypatch)
    dataset = open_dataset(out)
    assert dataset.info.counts.rejected_by_reason == {"audio_missing": 1} and "estimated_snr_db" in dataset.columns
    assert len(served) == 1 and "gone.wav" in capsys.readouterr().out
    assert len(names["data"]) == len(list(corpus.glob("data set-wavs/*/*.wav"))) == 3  # all but the copy
    assert not [command for _, command in commands(out) if re.match("ttsray update .* --set", command)]


def test_a_new_limit_regains_as_many_clips_as_it_says(corpus, monkeypatch):
    lengths_s = [0.05, 0.61, 0.9, 3, 7, 19.33, 35]
    for number, seconds in enumerate(lengths_s):
        soundfile.write(f"{number}.wav", [0.5, -0.5] * round(seconds * 4000), 8000)
    (corpus / "list.csv").write_text("".join(f"{number}.wav|Some words.\n" for number in range(len(lengths_s))))
    settings = ["audio.min_duration_s=2", "audio.max_duration_s=5", "acoustics=null"]
    kept, out = ttsray.prepare("list.csv", "out", "clips", settings=settings).rows_kept, corpus / "out"
    assert f"7</b> clips · {sum(lengths_s) / 60:.1f}\N{NO-BREAK SPACE}min" in (out / "report.html").read_text()

    def offers():
        return re.findall(r'Regain (\d+) clips?[^<]*</p><pre class="sh">(.*?)</pre>', (out / "report.html").read_text())

    assert [command.split()[-1] for _, command in offers()] == ["audio.min_duration_s=0.6", "audio.max_duration_s=19.4"]
    for count, command in offers():
        run(html.unescape(command), monkeypatch)
        kept += int(count)
        assert open_dataset(out).info.counts.rows_kept == kept
    assert kept == 5 and offers() == [] and one(out, "ttsray transcribe")


def test_no_limit_is_offered_that_would_cut_the_recordings_anew(tmp_path):
    rejected = [{"reason": "too_short", "detail": "1.0 s, and audio.min_duration_s is 2"}]
    recipe = load_recipe("transcribe").to_dict()
    write_report(store(tmp_path, [{"id": "a", "duration_s": 1.0}], rejected=rejected, recipe=recipe))
    assert "_duration_s" not in str(commands(tmp_path))


@pytest.mark.download
def test_the_commands_that_run_whisper(corpus, monkeypatch):
    out, tiny = corpus / "out", ("--set", "asr.model=openai/whisper-tiny")
    soundfile.write("sound/gone.wav", [0.0] * 31 * 8000, 8000)
    rows = (corpus / "my list.jsonl").read_text().splitlines()
    (corpus / "my list.jsonl").write_text(f"{rows[1]}\n{rows[-1]}")
    ttsray.prepare("my list.jsonl", out, "clips", settings=["audio.max_duration_s=30"], audio_root="sound")
    run(one(out, "ttsray transcribe"), monkeypatch, *tiny, "--language", "en")
    assert open_dataset(f"{out}-clips").info.counts.recordings_in == 2
    assert 'id="recordings"' in (corpus / "out-clips/report.html").read_text()
    stand_ins = ["--set", f"speech.model={tiny_mimi(corpus)}", "--set", "speaker=null", "--set", "text=null"]
    run(one(corpus / "out-clips", "ttsray prepare"), monkeypatch, *stand_ins)
    assert "speech_codes" in open_dataset(f"{out}-clips-mimi").columns

    run(one(out, "--check-transcripts"), monkeypatch, *tiny)
    assert "cer" in open_dataset(out).columns and "--check-transcripts" not in str(commands(out))


@pytest.mark.parametrize(
    ("reason", "section", "key", "value"),
    [
        ("unknown_characters", "limits", "reject_lost", False),
        ("too_many_tokens", "limits", "reject_over", False),
        ("text_mismatch", "text", "keep_unmatched", True),
        ("low_confidence", "heard", "min_logprob", -1.32),
    ],
)
def test_the_setting_that_brings_rejected_rows_back(tmp_path, reason, section, key, value):
    strict = ["limits.reject_lost=true", "limits.reject_over=true"]
    recipe = load_recipe("transcribe", strict).to_dict()
    made = {"text": "text", "heard": "asr_repetition"}
    parts = {name: {"fingerprint": "f", "columns": [column]} for name, column in made.items()}
    rows = [{"id": "a", "duration_s": 1.0, "text": "a", "asr_repetition": 1.0}]
    unsure = Plausible()._judge("Some words to hear.", "en", -1.314, 0, True, 2)
    rejected = [{"reason": reason, "detail": unsure.detail}]
    write_report(store(tmp_path, rows, rejected=rejected, recipe=recipe, parts=parts))
    setting = shlex.split(one(tmp_path, f"--set {section}."))[-1]
    assert load_recipe("transcribe", [*strict, setting]).to_dict() == recipe | {section: recipe[section] | {key: value}}


def test_a_dataset_that_stores_no_sources_is_told_how_to_begin(tmp_path, monkeypatch, capsys):
    write_report(
        store(tmp_path, [{"id": "a", "duration_s": 1.0}], recipe={"name": "clips", "audio": {"kind": "clips"}})
    )
    with pytest.raises(AssertionError):
        run(commands(tmp_path)[0][1], monkeypatch)
    assert f"ttsray prepare SOURCE --out {tmp_path}" in capsys.readouterr().err
