import os

import pytest

from tests.corpora import notes, read, write
from ttsray.core.errors import UsageError
from ttsray.sources import SourceOptions, read_sources


def test_audio_with_transcripts_beside_it(tmp_path):
    files = {
        "anna/Track 2.0.mp3": 0.5,
        "anna/Track 2.0.txt": "\ufeffOne\r\nline.\r\n",
        "anna/._a.wav": b"x",
        "ben/001.WAV": 0.5,
        "ben/001.LAB": "Two.",
        "ben/002.wav": 0.5,
        "ben/003.wav": 0.5,
        "ben/003.lab": "0 100 sil\n100 200 a\n",
        "ben/004.wav": 0.5,
        "ben/004.txt": b"Caf\xe9",
        "ben/orphan.txt": "One, two.",
        "notes.txt": "Recorded in May.",
        "out/.ttsray/lock": "",
        "out/x.wav": 0.5,
    }
    write(tmp_path, files)
    os.symlink(tmp_path, tmp_path / "ben/loop")
    assert read(tmp_path, "id", "text", "speaker", "reason", locate=True) == [
        ("anna/Track 2.0", "One line.", "anna", None),
        ("ben/001", "Two.", "ben", None),
        ("ben/002", None, "ben", "empty_text"),
        ("ben/003", None, "ben", "malformed_row"),
        ("ben/004", None, "ben", "malformed_row"),
    ]
    assert read(tmp_path, "text", encoding="cp1252")[-1] == "Café"


def test_libritts_and_vctk_trees(tmp_path):
    clip = "libri/dev-clean/90/12/90_12_000001_000000"
    files = {
        f"{clip}.wav": 0.5,
        f"{clip}.original.txt": "Dr. Lee is in.",
        f"{clip}.normalized.txt": "Doctor Lee is in.",
        "libri/dev-clean/90/12/90_12.trans.tsv": "90_12_000001_000000\tDr. Lee is in.\tDoctor Lee is in.",
        "libri/SPEAKERS.txt": "14 | F | train-clean-360 | 25.03 | Kristin\n16 | F | dev-clean | 25.11 | Alys",
        "vctk/wav48_silence_trimmed/p225/p225_001_mic1.flac": 0.5,
        "vctk/txt/p225/p225_001.txt": "Please call Stella.",
    }
    write(tmp_path, files)
    assert read(tmp_path / "libri", "text", "speaker", "split") == [("Doctor Lee is in.", "90", "dev-clean")]
    assert read(f"{tmp_path}/**/*.trans.tsv", "text", "speaker", "reason", locate=True) == [
        ("Doctor Lee is in.", "90", None)
    ]
    assert read(tmp_path / "vctk", "id", "text", "speaker") == [("p225_001_mic1", "Please call Stella.", "p225")]


def test_audio_alone(tmp_path):
    write(tmp_path, {"anna/day 1/a.wav": 0.5, "ben/a.wav": 0.5, "ben/b.wav": 0.5})
    expected = [("anna/day 1/a", "anna", None), ("ben/a", "ben", None), ("ben/b", "ben", None)]
    assert read(tmp_path, "id", "speaker", "reason", need_text=False) == expected
    assert read(f"{tmp_path}/**/*.wav", "id", "speaker", "reason", need_text=False) == expected
    assert read(tmp_path / "ben", "speaker", need_text=False) == [None, None]
    assert read([tmp_path / "anna/day 1", tmp_path / "ben"], "speaker", need_text=False) == ["day 1", "ben", "ben"]
    with pytest.raises(UsageError, match="--recipe rvc"):
        read(tmp_path)


def test_a_file_name_that_is_not_unicode_is_one_rejection(tmp_path):
    write(tmp_path, {"a.wav": 0.5, os.fsdecode(b"caf\xe9.wav"): 0.5})
    assert read(tmp_path, "reason", need_text=False, locate=True) == [None, "malformed_row"]


def test_a_folder_is_read_through_its_manifests_each_clip_once(tmp_path):
    header = "client_id\tpath\tsentence\n"
    files = {
        "cv/validated.tsv": header + "1\ta.mp3\tOne.\n",
        "cv/train.tsv": header + "1\ta.mp3\tOne.\n",
        "cv/invalidated.tsv": header + "1\tb.mp3\tWrong.\n",
        "cv/clips/a.mp3": 0.5,
        "hf/train/metadata.csv": "file_name,text\na.wav,One.\n",
        "hf/train/a.wav": 0.5,
        "hf/test/metadata.jsonl": '{"file_name": "a.wav", "text": "Two."}',
        "hf/test/a.wav": 0.5,
        "lists/filelists/train.txt": "wavs/a.wav|One.\nwavs/a.wav|One.\n",
        "lists/filelists/val.txt": "wavs/b.wav|Two.\nwavs/a.wav|One.\n",
        "lists/wavs/a.wav": 0.5,
        "lists/wavs/a.txt": "One.",
        "lists/wavs/b.wav": 0.5,
    }
    write(tmp_path, files)
    assert read(tmp_path / "cv", "text", "reason", locate=True) == [("One.", None)]
    assert read(tmp_path / "hf", "text", "split", "reason", locate=True) == [
        ("Two.", "test", None),
        ("One.", "train", None),
    ]
    assert read(tmp_path / "lists", "id", "reason", locate=True) == [("a", None), ("a", "duplicate_id"), ("b", None)]
    assert read(tmp_path / "lists", "id", "text", format="folder") == [("a", "One."), ("b", None)]


def test_a_faulty_manifest_in_a_folder_is_not_passed_over_in_silence(tmp_path):
    write(tmp_path, {"a/metadata.csv": b"a|Caf\xe9", "a/wavs/a.wav": 0.5, "b/metadata.csv": "file_name,text\n"})
    with pytest.raises(UsageError, match="--encoding"):
        read(tmp_path / "a")
    with pytest.raises(UsageError, match="header but no rows"):
        read(tmp_path / "b")
    with pytest.raises(UsageError, match="no file or folder"):
        read(tmp_path / "c*")


def test_transcripts_in_a_txt_folder_beside_wavs(tmp_path):
    write(tmp_path, {"wavs/a.wav": 0.5, "wavs/b.wav": 0.5, "txt/a.txt": "One.", "txt/b.txt": "Two."})
    assert read(tmp_path, "id", "text", "speaker") == [("a", "One.", None), ("b", "Two.", None)]


@pytest.mark.parametrize("labels", ["a.wav,1.5\nb.wav,2.5", "clip\tduration[ms]\na.wav\t900", "a.wav,anna\nb.wav,ben"])
@pytest.mark.parametrize("transcripts", [{"list.txt": "a.wav|One.\nb.wav|Two."}, {"a.txt": "One.", "b.txt": "Two."}])
def test_a_table_of_labels_does_not_replace_the_transcripts(tmp_path, labels, transcripts):
    write(tmp_path, {"a.wav": 0.5, "b.wav": 0.5, "about.csv": labels, **transcripts})
    assert read(tmp_path, "id", "text") == [("a", "One."), ("b", "Two.")]


def test_a_glob_may_match_the_transcripts_too(tmp_path):
    write(tmp_path, {"a.wav": 0.5, "b.wav": 0.5, "a.txt": "One.", "b.lab": "Two."})
    assert read(tmp_path / "*", "id", "text") == [("a", "One."), ("b", "Two.")]


def test_the_note_on_a_second_manifest_says_which_one_was_read(tmp_path):
    write(
        tmp_path,
        {"metadata.csv": "a|One.", "train.jsonl": '{"audio": "wavs/a.wav", "text": "Two."}', "wavs/a.wav": 0.5},
    )
    (reading,) = read_sources(tmp_path, SourceOptions()).readings
    assert (reading.source, reading.notes) == (f"{tmp_path}/metadata.csv", ["read instead of train.jsonl"])


def test_a_video_is_a_clip_unless_its_sound_lies_beside_it(tmp_path):
    sounds = ["a.MP4", "b.mkv", "b.wav", "c.webm", "c.flac", "d.amr", "e.mov", "e.mov.wav"]
    write(tmp_path, dict.fromkeys(sounds, b"x") | {f"{name}.txt": "Tea." for name in ("a", "b", "c", "d", "e.mov")})
    expected = [("a", "a.MP4"), ("b", "b.wav"), ("c", "c.flac"), ("d", "d.amr"), ("e.mov", "e.mov.wav")]
    for source in (tmp_path, tmp_path / "*"):
        assert read(source, "id", "audio", "text") == [(name, f"{tmp_path}/{file}", "Tea.") for name, file in expected]
        assert notes(source) == f"passed over 3 files for audio of the same name, such as {tmp_path}/b.mkv"


def test_a_manifest_may_name_videos(tmp_path):
    write(tmp_path, {"list.tsv": "Tea is ready.\ta.mp4\nSo it is.\tb.mp4", "a.mp4": b"x", "b.mp4": b"x"})
    assert read(tmp_path, "id", "text", "reason", locate=True) == [
        ("a.mp4", "Tea is ready.", None),
        ("b.mp4", "So it is.", None),
    ]


def test_audio_that_no_manifest_names_is_counted(tmp_path):
    write(
        tmp_path, {"lj/metadata.csv": "a|One.\nb|Two.\nc|", "lj/wavs/a.wav": 1, "lj/wavs/B.flac": 1, "lj/wavs/c.wav": 1}
    )
    assert not notes(tmp_path)
    write(tmp_path, {"lj/wavs/d.wav": 1, "more/e.mp4": b"x"})
    assert (
        notes(tmp_path)
        == f"passed over 2 audio or video files that no manifest names, such as {tmp_path}/lj/wavs/d.wav"
    )


def test_an_export_is_a_source_only_by_name(tmp_path):
    write(tmp_path, {"a.wav": 0.1, "voice/.ttsray_written": "", "voice/wavs/b.wav": 0.1})
    assert [read(at, "id", need_text=False) for at in (tmp_path, tmp_path / "voice")] == [["a"], ["b"]]
