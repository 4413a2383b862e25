"""Paths, ids and repeats, over all formats."""

import random
from pathlib import Path

import pyarrow as pa
import pytest

from tests.corpora import located, read, table, write
from ttsray.core.rows import ROW_SCHEMA
from ttsray.core.tasks import Tasks
from ttsray.sources import SourceOptions, iter_rows, read_sources

SHARED = Path(__file__).parents[3] / "shared"


@pytest.mark.parametrize(
    ("written", "file", "options"),
    [
        ("a", "corpus/wavs/a.wav", {}),
        ("a.1", "corpus/wav/a.1.flac", {}),
        ("a.wav", "corpus/a.WAV", {}),
        ("caf\u00e9", "corpus/wavs/cafe\u0301.wav", {}),
        ("cafe\u0301/a.wav", "corpus/caf\u00e9/a.wav", {}),
        ("Wavs\\Anna\\Take1.wav", "corpus/wavs/anna/take1.WAV", {}),
        ("X/\u00c9.wav", "work/x/e\u0301.wav", {}),
        ("a", "corpus/WAVS/A.flac", {}),
        ("a.mp3", "corpus/clips/a.mp3", {}),
        ("SSB00050001.wav", "corpus/wav/SSB0005/SSB00050001.wav", {}),
        ("20190101-09:01:02_1", "corpus/2019/20190101-09:01:02_1.ogg", {}),
        ("x\\{y}\\a.wav", "corpus/x/{y}/a.wav", {}),
        ("x/a.wav", "work/x/a.wav", {}),
        ("x/a.wav", "x/a.wav", {}),
        ("a", "work/x/a.wav", {"audio_root": "x"}),
        ("/old/p1/a.wav", "work/x/p1/a.wav", {"audio_root": "x"}),
        ("D:\\voice\\a.wav", "work/x/a.wav", {"audio_root": "x"}),
        ("DUMMY/a.wav", "corpus/x/a.wav", {"replace_prefix": ["DUMMY=x"]}),
        ("DUMMY2/a.wav", "work/x/a.wav", {"replace_prefix": ["DUMMY=y", "DUMMY2/=x"]}),
        ("D:\\voice\\a.wav", "corpus/a.wav", {"replace_prefix": ["D:\\voice="]}),
    ],
)
def test_paths_resolve(tmp_path, monkeypatch, written, file, options):
    source = write(tmp_path, {"corpus/list.txt": f"{written}|One.", file: 0.5, "work/.keep": ""})
    monkeypatch.chdir(tmp_path / "work")
    corpus = read_sources([source], SourceOptions(**options), tasks=(tasks := Tasks()))
    monkeypatch.chdir("/")
    (row,) = pa.concat_tables(located(corpus, tasks)).to_pylist()
    info = (tmp_path / file).stat()
    assert (row["audio"], row["file_stamp"]) == (str(tmp_path / file), f"{info.st_size}:{info.st_mtime_ns}")


def test_a_missing_file_is_never_replaced_by_a_namesake(tmp_path, monkeypatch):
    source = write(tmp_path, {"c/list.txt": "a.wav|One.\nb.wav|Two.", "c/a.wav": 0.5, "b.wav": 0.5})
    monkeypatch.chdir(tmp_path)
    assert read(source, "reason", locate=True) == [None, "audio_missing"]
    source = write(tmp_path, {"d/list.txt": "anna/a.wav|One.\nben/a.wav|Two."})
    assert read(source, "reason", locate=True, audio_root="c") == ["audio_missing"] * 2


def test_another_spelling_counts_only_where_one_file_fits_one_row(tmp_path):
    files = dict.fromkeys(["one.wav", "two.wav", "TWO.wav", "Ab.wav"], b"x")
    source = write(tmp_path, {"list.txt": "One|One.\nTwo|Two.\nAb|Six.\naB|Ten.", **files})
    if (tmp_path / "ONE.wav").exists():
        pytest.skip("this file system ignores case itself")
    rows = read(source, "audio", "reason", "detail", locate=True)
    assert [row[1] for row in rows] == [None, "audio_missing", None, "audio_missing"]
    assert rows[0][0] == f"{tmp_path}/one.wav" and "TWO.wav and" in rows[1][2]


def test_namesakes_are_kept_and_repeats_are_not(tmp_path):
    one = write(tmp_path, {"one/metadata.csv": "a|One.\nb|\nb|Two.\na.wav|Again.", "one/wavs/a.wav": 0.5})
    two = write(tmp_path, {"two/metadata.csv": "a|Six.", "two/wavs/a.wav": 0.5})
    again = write(tmp_path, {"again.jsonl": '{"path": "one/wavs/a.wav", "text": "One."}'})
    rows = read([one, two, again], "id", "reason", "detail")
    assert [row[1] for row in rows] == [None, "empty_text", None, "duplicate_id", None, "duplicate_id"]
    assert rows[0][0] == "a" and rows[4][0].startswith("a~") and rows[5][2] == f"first listed in {one}, line 1"
    keyed = write(tmp_path, {"keyed.csv": "id,path,text\nu,a.wav,One.\nu,b.wav,Two."})
    assert read(keyed, "reason") == [None, "duplicate_id"]


def test_ids_outlast_edits(tmp_path):
    rng = random.Random(0)
    paths = [f"wavs/{speaker}/{n:03}.wav" for speaker in ("anna", "ben", "1") for n in range(20)]
    seen = {}
    for _ in range(10):
        chosen = rng.sample(paths, 30)
        for audio, name in read(write(tmp_path, {"l.txt": "".join(f"{p}|One.\n" for p in chosen)}), "audio", "id"):
            assert seen.setdefault(audio, name) == name == audio[5:-4]


def test_streaming_gives_the_same_rows(tmp_path):
    source = write(tmp_path, {"list.txt": "".join(f"c{n}|Line {n}.\n" for n in range(9000))})
    tables = list(iter_rows([source], SourceOptions()))
    assert len(tables) > 1 and tables[0].schema == ROW_SCHEMA
    assert pa.concat_tables(tables).equals(table([source]))


@pytest.mark.skipif(not (SHARED / "manifests").is_dir(), reason="no public manifests")
@pytest.mark.parametrize(
    ("name", "count", "separator", "text", "speaker"),
    [
        ("ljspeech_metadata.csv", 13_100, "|", 2, None),
        ("tacotron_ljspeech.txt", 12_500, "|", 1, None),
        ("vits_vctk.txt", 100, "|", 2, 1),
        ("mellotron_libritts.txt", 180, "|", 1, 2),
        ("styletts2.txt", 100, "|", 1, 2),
        ("coqui.csv", 8, "|", 1, 3),
        ("melotts.list", 20, "|", 3, 1),
        ("common_voice_13_columns.tsv", 363, "\t", 3, 0),
        ("voxpopuli_asr_dev.tsv", 1631, "\t", 1, 3),
    ],
)
def test_public_manifests(name, count, separator, text, speaker):
    path = SHARED / "manifests" / name
    cells = [line.split(separator) for line in path.read_text("utf-8").rstrip("\n").split("\n")[-count:]]
    expected = [
        (row[text].strip() or row[text + 1], None if speaker is None or row[speaker] == "None" else row[speaker], None)
        for row in cells
    ]
    assert read(path, "text", "speaker", "reason") == expected


@pytest.mark.skipif(not (SHARED / "corpus").is_dir(), reason="no public corpora")
@pytest.mark.parametrize(
    ("name", "count", "reason"),
    [
        ("corpus/ljspeech", 20, None),
        ("corpus/libritts-tree", 4, None),
        ("corpus/libritts-filelist", 10, None),
        ("corpus/aishell3", 10, None),
        ("manifests/nemo_fleurs.json", 1, "audio_missing"),
        ("manifests/kaldi", 38, "audio_command"),
        ("manifests/lhotse", 38, "audio_command"),
    ],
)
def test_public_folders(name, count, reason):
    rows = read(SHARED / name, locate=True)
    assert [row["reason"] for row in rows] == [reason] * count and all(row["text"] for row in rows)


def test_rows_are_edited_before_audio_is_looked_for(tmp_path):
    def revive(rows):
        return rows.set_column(rows.schema.get_field_index("reason"), "reason", pa.nulls(len(rows), pa.string()))

    source = write(tmp_path, {"list.txt": "a|One.\nb|\nc|Six.", "a.wav": 1, "b.wav": 1})
    corpus = read_sources(source, SourceOptions(), tasks=(tasks := Tasks()))
    (rows,) = located(corpus, tasks, revive)
    assert rows["reason"].to_pylist() == [None, None, "audio_missing"] and rows["file_stamp"].null_count == 1
