"""Reading in tasks: however the work is cut, the corpus is the one that a single pass gives."""

import csv
import errno
import gzip
import io
import json
import os
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xxhash

from tests.corpora import located, read, write
from tests.tiny_tasks import make_tasks
from ttsray.core.errors import UsageError
from ttsray.core.tasks import Tasks, with_database
from ttsray.sources import SourceOptions, blocks, corpus, read_sources, reading
from ttsray.sources.readers import lookup


def tiny(tasks=None, block_rows=11, driver_rows=0):
    tasks = tasks or Tasks()
    tasks.block_rows, tasks.driver_rows = block_rows, driver_rows
    return tasks


def outcome(sources, tasks, need_text=True, **options):
    found = read_sources(sources, SourceOptions(**options), need_text=need_text, tasks=tasks)
    written = found.take(range(found.count))
    tables = located(found, tasks)
    assert all(0 < len(table) <= tasks.block_rows and table.schema == tables[0].schema for table in tables)
    assert tables[0].schema.names == [*found.schema.names, "file_stamp"] and written.schema == found.schema
    return found.schema, found.readings, found.places, written.to_pylist(), pa.concat_tables(tables).to_pylist()


def random_records(rng):
    names = [f"{rng.choice(['anna', 'ben'])}/{rng.choice('cccC')}{n % 40}" for n in range(120)]
    texts = ["Tea is ready.", 'He said "tea, at last.', "One, two.", "", "[0.00s -> 2.50s] Go on.", "我#1走了#4"]
    return [
        {"path": f"wavs/{rng.choice(names)}.wav", "text": text and f"{text} It is {n}.", "speaker": f"s{n % 3}"}
        for n, text in enumerate(rng.choices(texts, [9, 2, 2, 1, 1, 1], k=rng.choice([3, 40, 300])))
    ]


def random_manifest(rng):
    """Its extension and its bytes."""
    records, kind = random_records(rng), rng.choice(["txt", "csv", "jsonl", "jsonl", "parquet"])
    if kind != "txt" and rng.random() < 0.5:
        records = [{"id": f"u{rng.randrange(200)}"} | record for record in records]
    if kind == "parquet":
        records = [record | {"codes": [1, 2][: rng.randrange(3)]} for record in records]
        pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO(), row_group_size=7)
        return kind, file.getvalue()
    if kind == "txt":
        lines = [f"{record['path']}|{record['text']}" for record in records]
    elif kind == "csv":
        writer = csv.DictWriter(sheet := io.StringIO(), list(records[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(r | {"text": r["text"].replace(" ", "\n", rng.choice([0, 0, 1, 3]))} for r in records)
        lines = sheet.getvalue().split("\n")
    else:
        values = rng.sample([1, 2.0, 2.5, "n/a", True, [1, 2], [0.5], [], [[1], [2, 3]]], rng.choice([1, 2, 3]))
        for n, record in enumerate(records):
            record |= {"late": "x" if n > 30 else None, "score": values[n * len(values) // len(records)]}
            record |= {"offset": rng.randrange(2), "duration": 1} if rng.random() < 0.1 else {}
        lines = [json.dumps(record, ensure_ascii=False) if n % 50 != 9 else "{" for n, record in enumerate(records)]
    end = rng.choice(["\n", "\r\n"])
    text = "".join(line + end * rng.choice([1] * 9 + [2]) for line in lines)
    data = text.encode(rng.choice(["utf-8"] * 6 + ["utf-8-sig", "utf-16"]))
    return kind, gzip.compress(data, mtime=0) if rng.random() < 0.1 else data


def random_sources(rng, root):
    """Manifests and folders whose clips and ids overlap. Also returns the options to read them with."""
    sources = []
    for folder in (root / f"c{n}" for n in range(rng.choice([1, 1, 2, 3]))):
        clips = [f"wavs/{speaker}/c{n}" for speaker in ("anna", "ben") for n in range(42) if rng.random() < 0.9]
        write(folder, {f"{clip}.wav": b"x" for clip in clips} | {f"{clip}.mp4": b"x" for clip in clips[::30]})
        write(folder, {f"{clip}.txt": "[00:00.50] Beside it." for clip in clips[:: rng.choice([1, 2, 1000])]})
        lists = []
        for number in range(rng.choice([0, 1, 1, 2])):
            kind, data = random_manifest(rng)
            lists.append(write(folder / rng.choice(["", "", "lists"]), {f"manifest{number}.{kind}": data}))
        if rng.random() < 0.2:
            (folder / rng.choice(["alias", "zlias"])).symlink_to(folder / "wavs" / "ben")
        sources += lists if lists and rng.random() < 0.5 else [folder]
    if rng.random() < 0.15:
        sources += sorted(root.glob("c0/wavs/anna/*.wav"))
    root_choice = rng.choice([None, None, None, str(root / "c0/wavs"), str(root / "c0/wavs/anna")])
    return sources, {"need_text": rng.random() < 0.8, "audio_root": root_choice}


@pytest.mark.parametrize("seed", range(12))
def test_sizes_change_nothing(tmp_path, seed):
    rng = random.Random(seed)
    sources, options = random_sources(rng, tmp_path / "in")
    tasks = tiny(
        make_tasks("pickled", tmp_path / "scratch") if seed % 6 == 0 else None, driver_rows=rng.choice([0, 0, 2, 250])
    )
    assert outcome(sources, tasks, **options) == outcome(sources, Tasks(), **options)


def plainly_settled(rows, several):
    """``rows`` are dicts of id, clip, source, line and whether the id is stated."""
    usable = [row for row in rows if not row["detail"]]
    counts = Counter(row["id"] for row in usable)
    compared, kept, renamed = [row for row in usable if several or counts[row["id"]] > 1], set(), []
    for at, row in enumerate(compared):
        twin = next(other for other in compared if other["clip"] == row["clip"])
        for other in compared[:at]:
            both_stated = row["stated"] and other["stated"]
            one_key = both_stated and other["source"] == row["source"]
            if (other["id"] == row["id"] and (other["clip"] == row["clip"] or one_key)) or (
                other is twin and not both_stated
            ):
                row["detail"] = f"first listed in {other['source']}, line {other['line']}"
                break
        else:
            renamed += [row] * (row["id"] in kept)
            kept.add(row["id"])
    for row in renamed:
        key = xxhash.xxh3_64_hexdigest(repr((row["clip"], None, 0.0, (None, None))).encode())
        row["id"] += f"~{key[:8]}"
    return plainly_settled(rows, False) if renamed else rows


@pytest.mark.parametrize("seed", range(10))
def test_ids_follow_the_plain_rules(tmp_path, seed):
    rng, rows, sources = random.Random(seed), [], []
    for number in range(rng.choice([1, 3])):
        source, lines = tmp_path / f"{number}.jsonl", []
        for line in range(1, 90):
            name, stated = f"c{rng.randrange(40)}", rng.random() < 0.5
            clip, key = f"/{rng.choice(['wav', 'wavs'])}/{name}.wav", f"c{rng.randrange(80)}" if stated else name
            lines.append(json.dumps({"id": key if stated else None, "path": clip, "text": "One."}))
            rows.append({"id": key, "clip": clip, "source": source, "line": line, "stated": stated, "detail": None})
        sources.append(write(tmp_path, {source.name: "\n".join(lines)}))
    expected = [(row["id"], row["line"], row["detail"]) for row in plainly_settled(rows, len(sources) > 1)]
    assert [(row["id"], row["line"], row["detail"]) for row in outcome(sources, tiny())[3]] == expected
    assert any("~" in key for key, _, _ in expected) and any(detail for _, _, detail in expected)


def test_a_table_is_cut_between_its_records(tmp_path, monkeypatch):
    records = [(f"c{n}.wav", f"Line {n},\nand" + "\nmore" * (n % 7) + ' of "it".') for n in range(400)]
    csv.writer(sheet := io.StringIO(), lineterminator="\n").writerows([("path", "text"), *records])
    source, parts, real = write(tmp_path, {"l.csv": sheet.getvalue()}), [], reading.tables
    monkeypatch.setattr(reading, "tables", lambda *arguments: parts.append(arguments[-1]) or real(*arguments))
    rows = outcome(source, tiny())[3]
    assert [(row["audio"], row["text"]) for row in rows] == records and len(parts) > 5
    lines = sheet.getvalue().split("\n")
    assert all(lines[row["line"] - 1].startswith(row["audio"]) for row in rows)


def test_an_error_in_a_later_span_names_its_line(tmp_path):
    lines = [b"c%d|The line with the number %d." % (n, n) for n in range(20_000)]
    lines[19_000] += b"\xe9"
    with pytest.raises(UsageError, match="line 19001: byte 0xE9"):
        read_sources(write(tmp_path, {"l.txt": b"\n".join(lines)}), SourceOptions(), tasks=tiny(block_rows=1000))


@pytest.mark.parametrize(("rows", "is_large"), [(700, False), (701, True)])
def test_the_driver_reads_alone_up_to_its_limit(tmp_path, rows, is_large):
    source = write(tmp_path, {"l.txt": "".join(f"c{n}|Line {n}.\n\n" for n in range(rows))})
    tasks = tiny(block_rows=100, driver_rows=700)
    assert read_sources(source, SourceOptions(), tasks=tasks).count == rows and tasks.is_large == is_large


def test_many_small_sources_share_blocks_and_leave_nothing_else(tmp_path):
    for n in range(150):
        write(tmp_path, {f"in/{n:03}/metadata.csv": f"c{n}|One.\nc0|Two.", f"in/{n:03}/extra.wav": b"x"})
    tasks = tiny(make_tasks("pickled", tmp_path / "scratch"), block_rows=100, driver_rows=20)
    found = read_sources(f"{tmp_path}/in/*", SourceOptions(), tasks=tasks)
    assert found.count == 300
    assert len(located(found, tasks)) <= 4
    assert not os.listdir(tmp_path / "scratch")
    assert all(each.notes[0].endswith(f"{n:03}/extra.wav") for n, each in enumerate(found.readings))


def test_blocks_of_large_arrays_are_short(tmp_path, monkeypatch):
    for module in (reading, corpus):
        monkeypatch.setattr(module, "BLOCK_BYTES", blocks.BLOCK_BYTES // 4)
    codes = pa.ListArray.from_arrays(range(0, 401 * 16_000, 16_000), pa.repeat(7, 400 * 16_000))
    table = pa.table({"path": [f"{n}.wav" for n in range(400)], "text": ["One."] * 400, "codes": codes})
    pq.write_table(table, tmp_path / "l.parquet")
    found = read_sources(tmp_path / "l.parquet", SourceOptions(), tasks=(tasks := Tasks()))
    sizes = [rows.nbytes for rows in located(found, tasks)]
    assert sum(sizes) > 50e6 and max(sizes) < 25e6


def test_a_look_that_fails_is_tried_again_for_its_row_alone(tmp_path, monkeypatch):
    files = {f"wavs/c{n}.flac": b"x" for n in range(200)}
    source = write(tmp_path, {"list.txt": "".join(f"c{n}|One.\n" for n in range(200)), **files})
    found, looks, real = read_sources([source], SourceOptions(), tasks=(tasks := Tasks())), Counter(), os.stat

    def stat(path):
        looks[name := os.path.basename(path)] += 1
        if name == "c7.flac" or (name == "c9.flac" and looks[name] == 1):
            raise OSError(errno.EIO, "Input/output error")
        return real(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", stat)
        patch.setattr("time.sleep", lambda _: None)
        (rows,) = located(found, tasks)
    assert looks == {f"c{n}.flac": {7: 3, 9: 2}.get(n, 1) for n in range(200)}
    assert rows["reason"].to_pylist() == ["read_error" if n == 7 else None for n in range(200)]


@pytest.mark.parametrize("in_memory", [2, 100])
def test_kaldi_and_lhotse_join_their_files_in_memory_or_on_disk(tmp_path, monkeypatch, in_memory):
    monkeypatch.setattr(lookup, "MAX_IN_MEMORY", in_memory)
    files = {
        "wav.scp": "r2 b.wav\nr1 a.wav\nr1 late.wav",
        "segments": "u1 r1 0 1\nu2 r2 0 1\nu3 r9 0 1",
        "text": "u2 Two.\nu9 Nine.\nu1 One.\nu2 Late.",
        "utt2spk": "u1 anna\nu2 ben",
        "spk2gender": "ben m\nanna f",
    }
    assert read(write(tmp_path / "kaldi", files), "id", "audio", "text", "gender", "reason") == [
        ("u1", "a.wav", "One.", "f", None),
        ("u2", "b.wav", "Two.", "m", None),
        ("u3", None, None, None, "audio_missing"),
        ("u9", None, "Nine.", None, "audio_missing"),
    ]
    pairs = [("r1", "early.wav"), ("r2", "b.wav"), ("r1", "a.wav")]
    recordings = [{"id": id, "sampling_rate": 8, "sources": [{"type": "file", "source": at}]} for id, at in pairs]
    spans = [{"id": f"u{n}", "recording_id": f"r{n}", "start": 0, "duration": 1, "text": "One."} for n in (1, 2, 3)]
    lists = {"supervisions.jsonl": spans, "recordings.jsonl": recordings}
    source = write(tmp_path, {name: "\n".join(map(json.dumps, records)) for name, records in lists.items()})
    assert read(source, "audio", "reason") == [("a.wav", None), ("b.wav", None), (None, "audio_missing")]


def test_one_job_reads_a_large_manifest_and_another_can_locate_its_blocks(tmp_path, monkeypatch):
    lines = [f"wavs/C{n % 290}.wav|The line with the number {n}." for n in range(300)]
    write(tmp_path, {"in/metadata.csv": "\n".join(lines), "in/wavs/C0.wav": b"x"})
    tasks = tiny(make_tasks("pickled", tmp_path / "scratch"))
    jobs, real = [], tasks.map
    monkeypatch.setattr(tasks, "compare", lambda function: next(real(with_database, [function])))
    monkeypatch.setattr(tasks, "map", lambda function, items: jobs.append(function) or real(function, items))
    found = read_sources(tmp_path / "in/metadata.csv", SourceOptions(), tasks=tasks)
    locate = found.locator(tasks)
    assert len(jobs) == 1
    rows = pa.concat_tables(tasks.map(locate, found.blocks))
    assert rows["reason"].to_pylist() == [None] + ["audio_missing"] * 289 + ["duplicate_id"] * 10


def test_a_row_that_is_left_out_gives_its_columns_no_values(tmp_path):
    later = {"path": "a.wav", "text": "One.", "speaker": "anna"}
    write(tmp_path, {"a.wav": b"x", "dev.txt": "a.wav|One.", "train.jsonl": json.dumps(later)})
    found = read_sources(tmp_path, SourceOptions())
    assert [len(reading.rows) for reading in found.readings] == [1, 0]
    assert found.has_values("text")
    assert not found.has_values("speaker")
