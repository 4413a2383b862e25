"""JSON, Kaldi, Lhotse, Parquet and WebDataset."""

import gzip
import io
import json
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import corpora
from tests.corpora import read, sound, write
from ttsray.audio.decode import AudioRef, read_header
from ttsray.core.errors import UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS


def lines(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def durations(source):
    return [read_header(AudioRef(*ref)).duration_s for ref in read(source, *AUDIO_REF_COLUMNS, locate=True)]


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        lines({"path": "clips/a.wav", "text": "One."}),
        lines({"audio_filepath": "a.wav", "duration": 9.0, "normalized_text": "One."}),
        lines({"audio_filepath": "a.wav", "text_filepath": "words.txt"}),
        lines({"id": "a", "wav": "clips/a.wav", "text": " One."}),
        lines({"key": "a", "wav": "a.wav", "txt": "One."}),
        lines({"audio": {"path": "a.wav"}, "Sentence": "One."}),
        gzip.compress(lines({"file_name": "a.wav", "text": "One."}).encode(), mtime=0),
        json.dumps([{"id": "a", "text": "One."}], indent=2),
    ],
)
def test_json_dialects(tmp_path, content):
    source = write(tmp_path, {"list": content, "clips/a.wav": 0.5, "words.txt": "One.\n"})
    assert read(source, "id", "text") == [("a", "One.")]
    assert durations(source) == [0.5]


def test_offsets_share_a_file(tmp_path):
    spans = [{"offset": 0, "duration": 1.5}, {"offset": 1.5, "duration": 0.25}, {"offset": 2}]
    records = [{"audio_filepath": "long.wav", "text": "One.", "speaker": 3, **span} for span in spans]
    source = write(tmp_path, {"list.json": lines(*records), "long.wav": 3})
    assert read(source, "id", "speaker") == [("long_0-1500", "3"), ("long_1500-1750", "3"), ("long_2000-end", "3")]
    assert durations(source) == [1.5, 0.25, 1]


def test_each_bad_json_line_is_one_rejection(tmp_path):
    bad = [
        '{"path": "b.wav", "text": ',
        "[1]",
        '{"path": "c.wav", "text": "\\ud83d"}',
        '{"path": "d.wav", "text": ["x"]}',
        '{"path": "e.wav", "text": "x", "offset": NaN}',
        '{"path": "f.wav", "text": "x", "offset": 1, "duration": -1}',
        '{"id": "g", "text": "x"}',
        '{"a":' * 50_000,
    ]
    source = write(tmp_path, {"list.jsonl": "\n".join(bad) + "\n" + lines({"path": "a.wav", "text": "x\u2028y"})})
    assert read(source, "reason") == ["malformed_row"] * len(bad) + [None]
    assert read(source, "line", "text")[-1] == (len(bad) + 1, "x\u2028y")


def test_a_json_array_may_be_one_long_line(tmp_path):
    items = [{"id": number, "text": f"Sentence {number}, " + "é" * 200} for number in range(2000)]
    source = write(tmp_path, {"list.json": json.dumps(items)})
    assert read(source, "id", "text") == [(str(item["id"]), item["text"]) for item in items]
    with pytest.raises(UsageError, match="line 6: "):
        read(write(tmp_path, {"cut.json": json.dumps(items[:2], indent=1)[:-30]}))


@pytest.mark.parametrize("content", ['{\n "name": "x"\n}', '{"name": "x"}', "[]"])
def test_other_json_is_no_manifest(tmp_path, content):
    with pytest.raises(UsageError, match=r"not a manifest|no audio column"):
        read(write(tmp_path, {"config.json": content}))


def test_carried_columns_get_one_type_over_all_sources(tmp_path):
    first = {"path": "a.wav", "text": "x", "score": 3, "take": 1, "good": True, "tags": ["x"], "_n": 2**70}
    second = {"path": "b.wav", "text": "x", "score": 3.5, "take": "last"}
    write(tmp_path, {"a.jsonl": lines(first), "b.jsonl": lines(second)})
    rows = corpora.table([f"{tmp_path}/*.jsonl"])
    assert rows.select(["score", "take", "good", "tags", "source__n"]).to_pydict() == {
        "score": [3.0, 3.5],
        "take": ["1", "last"],
        "good": [True, None],
        "tags": ['["x"]', None],
        "source__n": [str(2**70), None],
    }


def test_kaldi(tmp_path):
    files = {
        "wav.scp": f"r2 touch {tmp_path}/ran |\nr1\taudio/r 1.wav\nr3 x.ark:12\n",
        "segments": "u1 r1 0.5 -1\nu2 r1 0 0.25\nu3 r2 0 1\nu4 r3 0 1\nu5 r9 0 1\nu6 r1 1\nu7 r1 1 2\nu8\n",
        "text": "u2 Two  words.\nu1 One.\nu3 x\nu4 x\nu5 x\nu6 x\nu7\nu9 x\n",
        "utt2spk": "u1 anna\nu2 ben\n",
        "spk2gender": "anna f\n",
    }
    write(tmp_path / "data/train", files)
    write(tmp_path, {"audio/r 1.wav": 2})
    for source in ("data/train", "data/train/text", "data/train/*"):
        rows = read(tmp_path / source, locate=True)
        assert [(r["id"], r["text"], r["speaker"], r["gender"], r["start_s"], r["end_s"]) for r in rows[:2]] == [
            ("u1", "One.", "anna", "f", 0.5, None),
            ("u2", "Two  words.", "ben", None, 0, 0.25),
        ]
        assert [row["reason"] for row in rows] == [
            *(None, None, "audio_command", "unsupported_audio", "audio_missing", "malformed_row", "empty_text"),
            *("malformed_row", "audio_missing"),
        ]
    assert read_header(AudioRef(*(rows[0][name] for name in AUDIO_REF_COLUMNS))).duration_s == 1.5
    assert not (tmp_path / "ran").exists()


def test_lhotse_as_lhotse_writes_it(tmp_path):
    lhotse = pytest.importorskip("lhotse")
    path = write(tmp_path, {"r1.wav": 4})
    recordings = lhotse.RecordingSet.from_recordings([lhotse.Recording.from_file(path)])
    segments = [
        lhotse.SupervisionSegment("s1", "r1", 1.25, 0.5, text="One.", speaker="anna", gender="f"),
        lhotse.SupervisionSegment("s2", "r1", 2.0, 1.0, text="Two."),
    ]
    supervisions = lhotse.SupervisionSet.from_segments(segments)
    (tmp_path / "pair").mkdir()
    recordings.to_file(tmp_path / "pair/my_recordings_dev.jsonl.gz")
    supervisions.to_file(tmp_path / "pair/my_supervisions_dev.jsonl.gz")
    cut = lhotse.CutSet.from_manifests(recordings, supervisions)[0].truncate(offset=1.0)
    for name in ("cuts.jsonl.gz", "cuts.json"):
        lhotse.CutSet.from_cuts([cut]).to_file(tmp_path / name)
    for source in ("pair", "pair/my_recordings_dev.jsonl.gz", "cuts.jsonl.gz", "cuts.json", "."):
        assert read(tmp_path / source, "id", "audio", "start_s", "end_s", "text", "speaker", "gender") == [
            ("s1", str(path), 1.25, 1.75, "One.", "anna", "f"),
            ("s2", str(path), 2.0, 3.0, "Two.", None, None),
        ]


def test_lhotse_channels_and_what_is_no_plain_file(tmp_path):
    def cut(name, kind="file", supervised=True, **recording):
        sources = [
            {"type": kind, "channels": [0], "source": "x.wav"},
            {"type": kind, "channels": [1, 2], "source": "y.wav"},
        ]
        supervisions = [{"id": name, "start": 0, "duration": 1, "channel": 2, "text": "x"}] * supervised
        return {
            "id": name,
            "start": 0,
            "duration": 1,
            "supervisions": supervisions,
            "recording": {"sources": sources, **recording},
        }

    cuts = [
        cut("a"),
        cut("b", "command"),
        cut("c", transforms=[{}]),
        cut("d", supervised=False),
        {"id": "e", "tracks": []},
    ]
    rows = read(write(tmp_path, {"cuts.jsonl": lines(*cuts)}), "reason", "audio", "channel")
    assert rows[0] == (None, "y.wav", 1)
    assert [row[0] for row in rows[1:]] == ["audio_command", "unsupported_audio", "empty_text", "unsupported_audio"]


@pytest.mark.parametrize("statistics", [True, False])
def test_parquet_with_audio_inside(tmp_path, statistics):
    write(tmp_path, {"outside.wav": 1})
    audio = [(sound(0.25), "a.wav"), (sound(0.5, "FLAC"), "a.wav"), (sound(0.75), None), (None, "outside.wav")]
    cells = [{"bytes": data, "path": path} for data, path in audio]
    table = pa.table({"audio": cells, "text": list("wxyz"), "speaker_id": [1, 1, 2, 2], "start": [50.0] * 4})
    pq.write_table(table, source := tmp_path / "part.parquet", row_group_size=2, write_statistics=statistics)
    assert durations(source) == [0.25, 0.5, 0.75, 1]
    assert read(source, "text", "speaker") == list(zip("wxyz", "1122", strict=True))
    assert [name.partition("~")[0] for name in read(source, "id")] == ["a", "a", "part_2", "outside"]


def test_parquet_with_paths_or_bare_bytes(tmp_path):
    write(tmp_path, {"a.wav": 1})
    pq.write_table(pa.table({"path": ["a.wav"], "text": ["x"], "dnsmos": [3.5], "codes": [[1]]}), tmp_path / "paths")
    pq.write_table(pa.table({"wav": [sound(0.5)], "text": ["x"]}), tmp_path / "bytes")
    assert durations([tmp_path / "paths", tmp_path / "bytes"]) == [1, 0.5]
    assert read(tmp_path / "paths", "dnsmos") == [3.5]
    with pytest.raises(UsageError, match="not a whole Parquet"):
        read(write(tmp_path, {"cut": (tmp_path / "bytes").read_bytes()[:-20]}))


def test_webdataset(tmp_path):
    members = {
        "anna/001.flac": sound(0.25, "FLAC"),
        "anna/._001.flac": b"x",
        "anna/001.txt": b"One.\n",
        "ben/001.json": json.dumps({"text": "Two.", "wav": "old.mp3", "dnsmos": 3.1, "start": 9}).encode(),
        "ben/001.WAV": sound(0.5),
    }
    source = write(tmp_path, {"a.tar": tar(members)})
    assert read(source, "id", "text", "speaker", "dnsmos") == [
        ("anna/001", "One.", "anna", None),
        ("ben/001", "Two.", "ben", 3.1),
    ]
    assert durations(source) == [0.25, 0.5]
    halves = write(tmp_path, {"b.tar": tar({"a.txt": b"x", "b.wav": sound()})})
    assert read(halves, "reason") == ["audio_missing", "empty_text"]
    for content, message in (
        (gzip.compress(tar(members)), "gunzip"),
        (tar(members)[:1000], "not a whole tar"),
    ):
        with pytest.raises(UsageError, match=message):
            read(write(tmp_path, {"c.tar": content}))


def test_an_object_store_holds_sources_and_audio(s3_bucket, tmp_path):
    from ttsray.core import storage

    pq.write_table(pa.table({"audio": [{"bytes": sound(0.75), "path": None}], "text": ["x"]}), tmp_path / "p")
    table = pa.table({"audio": [{"array": [0.5] * 800, "sampling_rate": 8000}], "text": ["x"]})
    with pa.ipc.new_stream(tmp_path / "a", table.schema) as writer:
        writer.write_table(table)
    files = {
        "lj/metadata.csv": b"a|One.\n",
        "lj/wavs/a.wav": sound(1),
        "pairs/anna/b.wav": sound(0.25),
        "pairs/anna/b.txt": b"Two.",
        "shards/0.tar": tar({"c.wav": sound(0.5), "c.txt": b"Six."}),
        "shards/1.parquet": (tmp_path / "p").read_bytes(),
        "shards/2.arrow": (tmp_path / "a").read_bytes(),
    }
    root = f"{s3_bucket}/formats"
    for name, data in files.items():
        storage.write_bytes(f"{root}/{name}", data)
    assert durations([f"{root}/lj", f"{root}/pairs", f"{root}/sh*/*"]) == [1, 0.25, 0.5, 0.75, 0.1]
    assert read(f"{root}/**/b.wav", "id", "text") == [("b", "Two.")]
    for name in "aA":
        local = write(tmp_path, {"list.txt": f"DUMMY/{name}.wav|One.\nDUMMY/z.wav|Two."})
        assert read(local, "reason", locate=True, audio_root=f"{root}/lj") == [None, "audio_missing"]


@pytest.mark.parametrize(
    ("name", "columns", "inside"), [("embedding", None, False), ("audio_bytes", None, True), ("x", "audio=X", True)]
)
def test_which_bytes_beside_a_path_are_the_audio(tmp_path, name, columns, inside):
    pq.write_table(pa.table({"path": ["a.wav"], "text": ["One."], name: [sound()]}), path := tmp_path / "t.parquet")
    assert read(path, "audio", columns=columns, format="Parquet") == [str(path) if inside else "a.wav"]
