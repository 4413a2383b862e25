"""Lists as carried columns, audio as arrays of samples, and Arrow files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import corpora
from tests.corpora import notes, read, sound, write
from ttsray.audio.decode import AudioRef, decode
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS

INTS, FLOATS = pa.list_(pa.int64()), pa.list_(pa.float64())
WAVE = (0.5 * np.sin(np.arange(800) / 5)).astype(np.float32)


def save(path, columns):
    path.parent.mkdir(exist_ok=True)
    table = pa.table(columns)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    elif path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=2)
    else:
        with (pa.ipc.new_stream if path.suffix == ".arrow" else pa.ipc.new_file)(path, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    return path


def clips(count, prefix="c"):
    return {"path": [f"{prefix}{n}.wav" for n in range(count)], "text": ["Tea."] * count}


def column(sources, name="codes"):
    values = corpora.table(sources)[name]
    return values.type, values.to_pylist()


def decoded(source):
    return [decode(AudioRef(*ref)) for ref in read(source, *AUDIO_REF_COLUMNS, locate=True)]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet", ".arrow"])
@pytest.mark.parametrize(
    ("values", "type"),
    [
        ([[1, 2**40], None, []], INTS),
        ([[0.5, 1], [2], None], FLOATS),
        ([None, [[1, 2, 3], [4, 5, 6]], [[7], [8]], [[], []], []], pa.list_(INTS)),
        ([[[[0.5], [1.5]]]], pa.list_(pa.list_(FLOATS))),
    ],
)
def test_lists_of_numbers_are_arrays(tmp_path, suffix, values, type):
    source = save(tmp_path / f"t{suffix}", clips(len(values)) | {"Codes": values})
    assert column(source) == (type, values) and not notes(source)


@pytest.mark.parametrize(
    ("stored", "carried"),
    [
        (pa.large_list(pa.uint16()), INTS),
        (pa.list_(pa.int8(), 2), INTS),
        (pa.list_(pa.float32()), pa.list_(pa.float32())),
    ],
)
def test_arrays_get_a_plain_type(tmp_path, stored, carried):
    source = save(tmp_path / "t.parquet", clips(1) | {"speech_tokens": pa.array([[1, 2]], stored)})
    assert column(source, "source_speech_tokens") == (carried, [[1, 2]])


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize("values", [[[[1, 2], [3]], [[4], [5]]], [[1, None], [2]]], ids=["ragged", "null inside"])
def test_other_lists_are_json_text_with_a_note(tmp_path, suffix, values):
    source = save(tmp_path / f"t{suffix}", clips(2) | {"codes": values})
    assert column(source) == (pa.string(), list(map(json.dumps, values)))
    assert "codes is carried as JSON text" in notes(source)


@pytest.mark.parametrize(
    ("first", "second", "type"),
    [([1], [0.5], FLOATS), ([], [[1]], pa.list_(INTS)), ([], [], INTS), ([1], [[1]], None), ([], ["ni3"], None)],
)
def test_one_type_over_all_sources(tmp_path, first, second, type):
    sources = [save(tmp_path / f"{n}.jsonl", clips(1, n) | {"codes": [v]}) for n, v in enumerate([first, second])]
    assert column(sources) == (
        (type, [first, second]) if type else (pa.string(), [json.dumps(first), json.dumps(second)])
    )


def test_lists_take_no_role_and_what_is_left_out_is_noted(tmp_path):
    extra = {"start": [[0.5, 0.75]], "pinyin": [["cha2"]], "words": [[{"at": 1}]], "blob": [b"x"]}
    source = save(tmp_path / "t.parquet", clips(1) | extra)
    assert read(source, "start_s", "start", "pinyin") == [(None, [0.5, 0.75], '["cha2"]')]
    assert "left out" in notes(source) and "words (" in notes(source) and "blob (" in notes(source)


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".feather"])
@pytest.mark.parametrize("in_struct", [True, False])
def test_audio_as_samples(tmp_path, suffix, in_struct):
    waves, rates = [WAVE[n:] for n in range(3)], [8000, 16000, 22050]
    audio = {"audio": waves, "sampling_rate": rates}
    if in_struct:
        audio = {"audio": [{"array": w, "sampling_rate": r, "path": None} for w, r in zip(waves, rates, strict=True)]}
    source = save(tmp_path / f"t{suffix}", audio | {"text": list("xyz")})
    assert [(samples.tolist(), rate) for samples, rate in decoded(source)] == [
        (wave.tolist(), rate) for wave, rate in zip(waves, rates, strict=True)
    ]


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (np.array([16384, -8192], np.int16), [0.5, -0.25]),
        ([[0.5, 0.5, 0.25], [0.0, 0.5, 0.25]], [0.25, 0.5, 0.25]),
        ([[0.5, 0.0], [0.5, 0.5], [0.25, 0.25]], [0.25, 0.5, 0.25]),
    ],
)
def test_integer_samples_and_channels(tmp_path, array, expected):
    source = save(tmp_path / "t.parquet", {"path": ["anna/a.wav"], "wav": [array], "sr": [8000], "text": ["x"]})
    assert decoded(source)[0][0].tolist() == expected and read(source, "id") == ["anna/a"]


def test_samples_that_cannot_be_understood(tmp_path):
    with pytest.raises(UsageError, match="no rate"):
        read(save(tmp_path / "a.parquet", {"audio": [WAVE], "text": ["x"]}))
    with pytest.raises(UsageError, match="no known scale"):
        read(save(tmp_path / "b.parquet", {"audio": [[900, 17]], "sampling_rate": [8000], "text": ["x"]}))
    cells = [{"array": [0.5], "sampling_rate": None}, {"array": [0.5, None], "sampling_rate": 8000}, None]
    source = save(tmp_path / "c.parquet", {"audio": cells, "text": list("xyz")})
    for ref, cause in zip(read(source, *AUDIO_REF_COLUMNS), ["sample rate of None", "are null"], strict=False):
        with pytest.raises(Rejection, match=cause):
            decode(AudioRef(*ref))
    assert read(source, "reason")[2] == "malformed_row"


def test_save_to_disk(tmp_path):
    def shard(name, *seconds):
        audio = [{"bytes": sound(length), "path": f"{length}.wav"} for length in seconds]
        return save(tmp_path / name, {"audio": audio, "text": ["Tea."] * len(audio), "speaker_id": [7] * len(audio)})

    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    shard(f"train/{names[0]}", 0.25, 0.5, 0.75)
    last = shard(f"train/{names[1]}", 1)
    shard("train/data-00000-of-00001.arrow", 2)
    shard("train/cache-9f3a.arrow", 3)
    state = json.dumps({"_data_files": [{"filename": name} for name in names]}, indent=2)
    write(tmp_path, {"train/state.json": state, "dataset_dict.json": '{"splits": ["train"]}'})
    assert read(tmp_path, "id", "speaker", "split") == [(name, "7", "train") for name in ("0.25", "0.5", "0.75", "1")]
    assert [len(samples) / rate for samples, rate in decoded(tmp_path)] == [0.25, 0.5, 0.75, 1]
    last.write_bytes(last.read_bytes()[:-2000])
    with pytest.raises(UsageError, match="not a whole Arrow file"):
        read(tmp_path)
    last.unlink()
    with pytest.raises(UsageError, match=f"lacks {names[1]}"):
        read(tmp_path)
