"""The audio of an export of clips, and its folder over several runs."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
import torchaudio

from tests.audio.signals import needs_ffmpeg
from tests.projects import snapshot
from tests.released import corpus as released
from tests.speech_models import SAMPLE
from tests.targets.clip_corpus import RATE, export, noted, number_of, prepare, prepared, tone, write_corpus
from tests.targets.clip_readers import READERS
from ttsray import UsageError
from ttsray.audio import stored
from ttsray.core import storage, tasks
from ttsray.run.ray import tasks as ray_tasks
from ttsray.store.dataset import open_dataset
from ttsray.targets.clips import cutting
from ttsray.targets.clips import layout as exporting


def wav(to, name="c0", dtype="float32"):
    return soundfile.read(to / "wavs" / f"{name}.wav", dtype=dtype)[0]


def changed(to, before):
    now = snapshot(to)
    names = (str(path.relative_to(to)) for path in {*now, *before} if now.get(path) != before.get(path))
    return sorted(name for name in names if "ttsray" not in name)


def contents(to):
    """But for what has the files' times and the dataset's place."""
    own = (".ttsray_written", ".ttsray_dataset")
    return {path.relative_to(to): data for path, (_, data) in snapshot(to).items() if path.name not in own}


def speech():
    return np.concatenate([soundfile.read(path, dtype="float32")[0] for path in sorted(SAMPLE.glob("audio/*"))[:6]])


def test_the_recipe_reads_transcripts_beside_the_audio(tmp_path):
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus/a.wav", tone(0), RATE)
    (tmp_path / "corpus/a.txt").write_text("Beside it.")
    export(prepare(tmp_path / "corpus", tmp_path / "data"), "ljspeech", tmp_path / "to")
    assert (tmp_path / "to/metadata.csv").read_text() == "a|Beside it.|Beside it.\n"


def test_samples_are_exact_resampled_cleanly_or_turned_down(tmp_path):
    exact = np.random.default_rng(0).integers(-32768, 32768, 22_050).astype(np.int16)
    exact[:2] = -32768, 32767
    above = 0.4 * np.sin(2 * np.pi * 12_000 * np.arange(len(tone(1))) / RATE).astype(np.float32)
    rows = [{"wave": exact, "rate": 22_050}, {"wave": tone(1) + above}, {"wave": tone(2, level=1.7)}]
    export(prepared(tmp_path, rows), "piper", to := tmp_path / "to")
    assert np.array_equal(wav(to, dtype="int16"), exact)
    np.testing.assert_allclose(wav(to, "c1")[200:-200], tone(1, rate=22_050)[200:-200], atol=1e-3)
    np.testing.assert_allclose(wav(to, "c2")[200:-200], tone(2, rate=22_050, level=0.98)[200:-200], atol=0.01)


def test_loudness_and_trimming(tmp_path):
    padded, click = np.pad(tone(1), (RATE, RATE // 2)), tone(2, level=0.001)
    click[9000] = 0.9
    rows = [{"wave": speech() / 300, "rate": 16_000}, {"wave": padded}, {"wave": click}, {"wave": tone(3, 0.2)}]
    export(
        prepared(tmp_path, rows), "nemo", to := tmp_path / "to", "--loudness", -26, "--trim", "--sample-rate", 48_000
    )
    for name in ("c0", "c1"):
        assert torchaudio.functional.loudness(torch.tensor(wav(to, name))[None], 48_000) == pytest.approx(-26, abs=0.2)
    assert len(wav(to, "c1")) / 48_000 == pytest.approx(1.7, abs=0.02)
    assert np.abs(wav(to, "c2")).max() < 0.99 and noted(to, "quieter") == ["c2"]
    assert 20 * np.log10(wav(to, "c3").std()) == pytest.approx(-25.2, abs=0.3)
    assert all(entry.duration_s == soundfile.info(entry.path).duration for entry in READERS["nemo"](to))


@pytest.mark.parametrize(
    "options",
    [
        ["piper", "--sample-rate", 22],
        ["piper", "--loudness", 23],
        ["f5", "--loudness", "nan"],
        ["ttts", "--trim"],
        ["xtts", "--language", "?"],
    ],
)
def test_wrong_options_are_named(awkward, tmp_path, options):
    assert options[1] in export(awkward, options[0], tmp_path / "to", *options[1:], status=2)


def test_changed_audio_is_refused_and_touched_audio_is_not(tmp_path):
    data, to, corpus = prepared(tmp_path, [{}] * 4), tmp_path / "to", tmp_path / "corpus"
    os.utime(corpus / "0.wav", (1, 1))
    stat = (corpus / "1.wav").stat()
    soundfile.write(corpus / "1.wav", -tone(1), RATE, "FLOAT")
    os.utime(corpus / "1.wav", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    (corpus / "2.wav").unlink()
    error = export(data, "piper", to, status=1)
    assert "2 clips has changed" in error and "c1: " in error and "c2: no file" in error
    assert sorted(path.name for path in to.rglob("*.[wc]*")) == ["c0.wav", "c3.wav"]

    before = snapshot(to)
    (corpus / "1.wav").touch()
    export(prepare(corpus / "list.jsonl", data), "piper", to)
    assert changed(to, before) == ["metadata.csv", "wavs/c1.wav"]


@pytest.mark.parametrize("suffix", ["flac", "mp3", pytest.param("m4b", marks=needs_ffmpeg)])
def test_spans_of_a_long_recording(tmp_path, monkeypatch, suffix):
    (tmp_path / "corpus").mkdir()
    path, rate = tmp_path / "corpus" / f"book.{suffix}", 8_000
    monkeypatch.setattr(stored, "_STRETCH_S", 40)

    def record(level):
        wave = np.concatenate([tone(number, 5, rate, level) for number in range(14)])
        soundfile.write(plain := tmp_path / "plain.wav" if suffix == "m4b" else path, wave, rate)
        if suffix == "m4b":
            subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", plain, "-aac_coder", "fast", path], check=True)

    record(0.4)
    spans = [{"path": path.name, "start": 5 * number + 1.2345, "end": 5 * number + 4} for number in range(14)]
    data, decoded, decode = prepared(tmp_path, spans[7:] + spans[:7]), [], stored.decode
    monkeypatch.setattr(stored, "decode", lambda *arguments: decoded.append(arguments) or decode(*arguments))
    export(data, "piper", to := tmp_path / "to")
    assert [number_of(to / f"wavs/c{(number + 7) % 14}.wav") for number in range(14)] == list(range(14))
    assert len(decoded) == 2 and len(wav(to)) == pytest.approx(2.7655 * 22_050, abs=2)
    record(0.39)
    assert "14 clips has changed" in export(data, "piper", tmp_path / "again", status=1)


def test_a_lossy_file_may_decode_a_little_differently(tmp_path, monkeypatch):
    (tmp_path / "corpus").mkdir()
    soundfile.write(tmp_path / "corpus/a.mp3", tone(0), RATE)
    data, decode = prepared(tmp_path, [{"path": "a.mp3"}, {"path": "a.mp3", "start": 0.5}, {}]), stored.decode
    monkeypatch.setattr(stored, "decode", lambda *given: (decode(*given)[0] + np.float32(1e-6), RATE))
    error = export(data, "piper", tmp_path / "to", status=1)
    assert "1 clip has changed" in error and "c2: " in error


@pytest.mark.parametrize("rate", [16_000, 44_100, 96_000])
def test_slices_are_cut_from_the_source(tmp_path, rate):
    wave = np.random.default_rng(0).integers(-9000, 9000, 9 * rate + 1).astype(np.int16)
    rows = [{"wave": wave, "rate": rate, "text": ""}, {"path": "0.wav", "start": 0.33333, "end": 5.77777, "text": ""}]
    data = prepared(tmp_path, rows, settings=["audio.kind=slices", "audio.sample_rate=32000", "text=null"])
    assert "needs transcripts" in export(data, "piper", tmp_path / "to", status=2)
    export(data, "lhotse", tmp_path / "to")
    rows = open_dataset(data).read(["id", "start_s", "end_s"]).to_pylist()
    files = sorted((tmp_path / "to/wavs").iterdir())
    assert len(files) == len(rows) > 3
    for row, file in zip(sorted(rows, key=lambda row: row["id"]), files, strict=True):
        found = soundfile.read(file, dtype="int16")[0]
        assert wave.tobytes().find(found.tobytes()) / 2 == pytest.approx(row["start_s"] * rate, abs=2)
        assert len(found) == pytest.approx((row["end_s"] - row["start_s"]) * rate, abs=4)


@pytest.mark.parametrize("name", ["units", "slices"])
def test_a_dataset_of_the_first_release(tmp_path, monkeypatch, name):
    released.write_corpus(tmp_path)
    monkeypatch.chdir(tmp_path)
    data = shutil.copytree(Path(released.__file__).with_name(name), tmp_path / name)
    export(data, "nemo", tmp_path / "to")
    durations_s = sorted(open_dataset(data).read(["duration_s"])["duration_s"].to_pylist())
    assert sorted(entry.duration_s for entry in READERS["nemo"](tmp_path / "to")) == pytest.approx(
        durations_s, abs=1e-3
    )


def test_a_dataset_and_its_audio_may_lie_on_s3(tmp_path, s3_bucket):
    source = write_corpus(tmp_path, [{}, {"path": "0.wav", "start": 0.5, "end": 1}, {}])
    for path in source.parent.iterdir():
        storage.write_bytes(f"{s3_bucket}/export/corpus/{path.name}", path.read_bytes())
    export(prepare(source, tmp_path / "data"), "piper", tmp_path / "local")
    export(prepare(f"{s3_bucket}/export/corpus/list.jsonl", f"{s3_bucket}/export/data"), "piper", tmp_path / "remote")
    assert (
        contents(tmp_path / "remote") == contents(tmp_path / "local") and len(wav(tmp_path / "remote", "c1")) == 11_025
    )


def test_audio_inside_an_archive_and_one_channel_of_a_file(tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        for number in range(2):
            soundfile.write(tmp_path / f"{number}.flac", tone(number), RATE)
            (tmp_path / f"{number}.txt").write_text(f"Number {number}.")
            for name in (f"{number}.flac", f"{number}.txt"):
                archive.add(tmp_path / name, name)
    (kaldi := tmp_path / "kaldi").mkdir()
    soundfile.write(kaldi / "call.wav", np.stack([tone(2), tone(3)], 1), RATE)
    for name, line in {"wav.scp": "call call.wav", "segments": "turn call 0.5 1.5 1", "text": "turn Number 3."}.items():
        (kaldi / name).write_text(f"{line}\n")
    export(prepare([tmp_path / "shard.tar", kaldi], tmp_path / "data"), "piper", tmp_path / "to", "--language", "en")
    found = {number_of(entry.path): entry.text for entry in READERS["piper"](tmp_path / "to")}
    assert found == {number: f"Number {number}." for number in (0, 1, 3)}


def test_only_what_changed_is_written_and_the_users_files_stay(tmp_path):
    data, to = prepared(tmp_path, [{}] * 5), tmp_path / "to"
    to.mkdir()
    (to / "metadata.csv").write_text("mine")
    assert "no export wrote it" in export(data, "ljspeech", to, status=2)
    (to / "metadata.csv").rename(to / "mine.csv")
    export(data, "ljspeech", to)

    to = shutil.copytree(to, tmp_path / "copy", copy_function=shutil.copy)
    (to / "wavs/mine.wav").write_text("mine")
    (to / "metadata.csv").write_text("corrected")
    (to / "wavs/c0.wav").unlink()
    (to / "wavs/c4.wav").write_text("denoised")
    before = snapshot(to)
    prepared(tmp_path, [{}, {"text": "Other words."}, {"wave": tone(9)}])
    assert "Kept 2 files" in export(data, "ljspeech", to)
    wavs = [f"wavs/{name}" for name in ("c0.wav", "c2.wav", "c3.wav", "c4.wav", "c4.wav.edited")]
    assert changed(to, before) == ["metadata.csv", "metadata.csv.edited", *wavs]
    assert [(to / name).read_text() for name in ("metadata.csv.edited", wavs[-1])] == ["corrected", "denoised"]
    assert [number_of(entry.path) for entry in READERS["ljspeech"](to)] == [0, 1, 9]


def test_trainers_caches_do_not_outlive_their_audio(tmp_path, monkeypatch):
    made_up = "SELECT * REPLACE ('a' AS phonemes) FROM clips"
    monkeypatch.setattr("ttsray.targets.vits.Vits.prepare", lambda self: self.database.create("clips", made_up))
    data, to = prepared(tmp_path, [{}] * 3), tmp_path / "to"
    export(data, "vits", to)
    first = export(data, "piper", tmp_path / "piper").partition("cache-")[2]
    for number in range(3):
        (to / f"wavs/c{number}.spec.pt").touch()
    export(prepared(tmp_path, [{}, {"wave": tone(9)}]), "vits", to)
    assert [path.name for path in to.rglob("*.pt")] == ["c0.spec.pt"]
    assert (
        export(prepared(tmp_path, [{}, {"wave": tone(9)}, {}]), "piper", tmp_path / "piper").partition("cache-")[2]
        != first
    )


_KILLED = """
import os, sys
from ttsray.cli.app import main
from ttsray.targets.clips import layout
from ttsray.targets.export.memo import Memo
layout._THREAD_JOB_S, add = 1, Memo.add
def die(memo, values):
    if memo.lines == 3:
        open(sys.argv[-1] + "/.ttsray_written", "a").write('\\n["wavs/c')
        os._exit(9)
    add(memo, values)
Memo.add = die
main()
"""


def test_a_killed_export_is_resumed(tmp_path, monkeypatch):
    data, to = prepared(tmp_path, [{}] * 6), tmp_path / "to"
    command = [sys.executable, "-c", _KILLED, "export", data, "--layout", "piper", "--to", to]
    assert subprocess.run(command, capture_output=True).returncode == 9 and not (to / "metadata.csv").exists()
    # Clips that were cut but not yet recorded must not pass for the user's, though they now come out otherwise.
    export(data, "piper", other := shutil.copytree(to, tmp_path / "other"), "--loudness", -30)
    assert sorted(os.listdir(other / "wavs")) == [f"c{number}.wav" for number in range(6)]

    finished, read, decode = snapshot(to / "wavs"), [], stored.decode
    monkeypatch.setattr(stored, "decode", lambda ref: read.append(ref) or decode(ref))
    export(data, "piper", to)
    export(data, "piper", tmp_path / "fresh")
    assert len(read) == 3 + 6 and contents(to) == contents(tmp_path / "fresh")
    assert all(snapshot(to)[path] == was for path, was in finished.items() if path.suffix == ".wav")


def test_a_dataset_that_is_republished_meanwhile_is_read_again(tmp_path, monkeypatch):
    data, load_clips = prepared(tmp_path, [{}] * 2), exporting.load_clips

    def republish(*arguments):
        monkeypatch.setattr(exporting, "load_clips", load_clips)
        prepared(tmp_path, [{"text": "New."}])
        return load_clips(*arguments)

    monkeypatch.setattr(exporting, "load_clips", republish)
    export(data, "piper", tmp_path / "to")
    assert (tmp_path / "to/metadata.csv").read_text() == "wavs/c0.wav|New.\n"


def test_a_large_export_runs_on_ray_and_gives_the_same_files(awkward, tmp_path, monkeypatch, ray_session):
    export(awkward, "xtts", tmp_path / "threads", "--loudness", -20)
    jobs, spread = [], ray_tasks.map_in_order
    monkeypatch.setattr(tasks, "DRIVER_ROWS", 5)
    monkeypatch.setattr(exporting, "_TASK_JOB_S", 3)
    monkeypatch.setattr(ray_tasks, "map_in_order", lambda f, items, at: jobs.extend(items) or spread(f, items, at))
    export(awkward, "xtts", tmp_path / "ray", "--loudness", -20)
    assert len(jobs) == 3 and contents(tmp_path / "ray") == contents(tmp_path / "threads")
    assert not (tmp_path / "ray/.ttsray").exists()


def test_a_worker_that_cannot_see_the_folder_writes_nothing(tmp_path):
    with pytest.raises(UsageError, match="cannot see"):
        cutting.cut(str(tmp_path), None, [])
