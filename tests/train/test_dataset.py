import gc
import hashlib
import os
import pickle
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch.utils.data import DataLoader

from tests.datasets import write_dataset
from tests.token_data import token_row, token_table, write_tokens
from ttsray.core.arrays import to_column
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.store.dataset import StoredDataset, open_dataset
from ttsray.store.files import write_shard
from ttsray.train import RVCDataset, SpeechDataset, packs

ROWS = [token_row(number) for number in range(40)]


@pytest.fixture(autouse=True)
def cache_root(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "ttsray" / "train-1"


@pytest.fixture
def out(tmp_path):
    write_tokens(tmp_path / "out", ROWS)
    return tmp_path / "out"


def plain(item):
    return {name: value.tolist() if isinstance(value, torch.Tensor) else value for name, value in item.items()}


def ids(data):
    return [item["id"] for item in data]


def replace_dataset(out, rows):
    shutil.rmtree(out / "data")
    write_tokens(out, rows)


def replace_shards(out, numbers, rows):
    """Returns the new shard's name."""
    info = open_dataset(out).info
    info.shards = [shard for number, shard in enumerate(info.shards) if number not in numbers]
    info.shards.append(write_shard(str(out), "data", token_table(rows)))
    (out / "dataset.json").write_text(info.model_dump_json())
    return info.shards[-1].name


def check_items(data, rows):
    assert [plain(item) | {"row_stamp": "stamp"} for item in data] == rows
    assert data.lengths.tolist() == [len(row["speech_tokens"]) for row in rows]


@pytest.fixture
def reads(monkeypatch):
    names, read_shard = [], StoredDataset.read_shard
    monkeypatch.setattr(StoredDataset, "read_shard", lambda *args: names.append(args[1].name) or read_shard(*args))
    return names


def count_caches(root):
    return sum(path.is_dir() for path in root.iterdir())


@pytest.mark.parametrize("chunk_bytes", [1, 1 << 20])
@pytest.mark.parametrize("shard_rows", [3, 100])
def test_items_come_in_order_of_id_however_they_are_stored(tmp_path, monkeypatch, shard_rows, chunk_bytes):
    monkeypatch.setattr(packs, "_CHUNK_BYTES", chunk_bytes)
    write_tokens(tmp_path / "out", np.random.default_rng(shard_rows).permutation(ROWS).tolist(), shard_rows=shard_rows)
    data = SpeechDataset(tmp_path / "out")
    assert [plain(item) | {"row_stamp": "stamp"} for item in data] == ROWS
    assert data.lengths.tolist() == [len(row["speech_tokens"]) for row in ROWS]
    assert (data[0]["speech_tokens"].dtype, data[0]["speaker_emb"].dtype) == (torch.int64, torch.float32)
    assert data[np.int64(-1)]["id"] == "clip00039"


def test_a_dataset_on_an_object_store(s3_bucket):
    write_tokens(f"{s3_bucket}/train-dataset", ROWS, shard_rows=20)
    data = SpeechDataset(f"{s3_bucket}/train-dataset", where="gender=male")
    assert [plain(item) | {"row_stamp": "stamp"} for item in data] == ROWS[::2]


def test_changing_an_item_changes_nothing_else(out):
    data = SpeechDataset(out)
    data[1]["speaker_emb"].zero_()
    assert data[1]["speaker_emb"][0] == 1


def test_columns_narrow_items_but_not_lengths(out):
    data = SpeechDataset(out, columns=["text"])
    assert data[3] == {"text": "sentence 3"}
    assert data.lengths[3] == len(ROWS[3]["speech_tokens"])
    assert plain(SpeechDataset(out, columns="text_tokens")[3]) == {"text_tokens": ROWS[3]["text_tokens"]}


def test_filters_narrow_rows_and_lengths(out):
    data = SpeechDataset(out, where=["duration_s<=0.5", "gender=female"])
    expected = [row for row in ROWS if row["duration_s"] <= 0.5 and row["gender"] == "female"]
    assert ids(data) == [row["id"] for row in expected]
    assert data.lengths.tolist() == [len(row["speech_tokens"]) for row in expected]
    assert ids(SpeechDataset(out, where="speaker=speaker1")) == [row["id"] for row in ROWS[1::4]]


def test_the_splits_share_no_row_and_lose_none(out):
    train, valid = (ids(SpeechDataset(out, split=split, valid_fraction=0.3)) for split in ("train", "valid"))
    assert 0 < len(valid) < len(train)
    assert sorted(train + valid) == [row["id"] for row in ROWS]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["txet"]}, "no column 'txet'.*text_tokens"),
        ({"prompt": "random"}, "'random' is not known"),
        ({"prompt": "other", "columns": ["text"]}, "have neither"),
        ({"where": "duration_s>100"}, "(?i)no row"),
    ],
)
def test_wrong_options_are_named(out, options, message):
    with pytest.raises(UsageError, match=message):
        SpeechDataset(out, **options)


def test_a_cache_folder_that_cannot_be_made_is_named(out, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TtsrayError, match=r"could not be cached in .*file.*cache_dir"):
        SpeechDataset(out, cache_dir=tmp_path / "file")


def test_voice_conversion_items_and_frame_lengths(tmp_path):
    rng = np.random.default_rng(0)
    waves = [rng.random(samples, np.float32) for samples in (4000, 4399, 400 * 950)]
    contents = [rng.random((frames, 3), np.float32) for frames in (4, 5, 474)]
    table = pa.table(
        {
            "id": ["a", "b", "c"],
            "duration_s": [0.1, 0.11, 9.5],
            "speaker_id": [0, 1, 0],
            "waveform": to_column(waves, pa.list_(pa.float32())),
            "content": to_column(contents, pa.list_(pa.list_(pa.float32(), 3))),
        }
    )
    write_dataset(tmp_path / "out", table, recipe={"audio": {"sample_rate": 40_000}})
    data = SpeechDataset(tmp_path / "out")
    assert data.lengths.tolist() == [8, 10, 948] and RVCDataset(tmp_path / "out").lengths.tolist() == [8, 10, 900]
    assert np.array_equal(data[1]["content"], contents[1]) and np.array_equal(data[1]["waveform"], waves[1])
    assert data.collate([data[0], data[1]])["content"].shape == (2, 5, 3)


def test_ranks_that_start_together_read_each_shard_once(out, reads):
    with ThreadPoolExecutor(6) as pool:
        opened = list(pool.map(SpeechDataset, [out] * 6))
    assert len(reads) == len(set(reads)) == 6
    assert all(ids(data) == [row["id"] for row in ROWS] for data in opened)


def test_only_the_shards_that_changed_are_read_and_cached_again(out, reads, cache_root):
    old = SpeechDataset(out)
    files = {path.stat().st_ino for path in cache_root.glob("*/*-*.arrow")}
    rows = [*ROWS[:7], ROWS[7] | {"text": "edited"}, *ROWS[9:], token_row(40)]
    name = replace_shards(out, [1], [rows[-1], *rows[7:13]])
    reads.clear()
    SpeechDataset(out, columns="text")
    with ThreadPoolExecutor(4) as pool:
        opened = list(pool.map(SpeechDataset, [out] * 4))
    assert reads == [name] * 2
    check_items(old, ROWS)
    del old
    gc.collect()
    check_items(SpeechDataset(out, where="gender=male"), [row for row in rows if row["gender"] == "male"])
    assert count_caches(cache_root) == 1 and files < {path.stat().st_ino for path in cache_root.glob("*/*.arrow")}
    check_items(pickle.loads(pickle.dumps(opened[0])), rows)


def test_after_many_updates_the_cache_has_few_files_and_few_dead_rows(out, monkeypatch, cache_root):
    def cached_rows():
        (index,) = (path for path in cache_root.glob("*/*.json") if ids_file in path.name)
        return [len(packs.map_column(path)) for path in index.parent.glob(f"{index.stem}-*.arrow")]

    ids_file = hashlib.sha256(b"id").hexdigest()[:24]
    monkeypatch.setattr(packs, "MAX_PACKS", 4)
    SpeechDataset(out, columns="id")
    for number in range(40, 48):
        replace_shards(out, [], [token_row(number)])
        assert ids(SpeechDataset(out, columns="id")) == [f"clip{i:05}" for i in range(number + 1)]
        assert len(cached_rows()) <= 4 and sum(cached_rows()) == number + 1
    replace_shards(out, range(4), ROWS[:1])
    check_items(SpeechDataset(out), [ROWS[0], *map(token_row, range(28, 48))])
    assert sum(cached_rows()) == 21


@pytest.mark.parametrize("harm", ["no links", "deleted", "cut short"])
def test_what_cannot_be_taken_over_is_read_again(out, monkeypatch, cache_root, harm):
    def refuse(*_):
        raise PermissionError

    SpeechDataset(out)
    if harm == "no links":
        monkeypatch.setattr(os, "link", refuse)
    for path in cache_root.glob("*/*-*.arrow") if harm != "no links" else ():
        path.unlink() if harm == "deleted" else os.truncate(path, 100)
    replace_shards(out, [], [token_row(40)])
    check_items(SpeechDataset(out), [*ROWS, token_row(40)])


def test_a_large_shard_is_read_in_parts(tmp_path, monkeypatch, reads):
    monkeypatch.setattr("ttsray.store.dataset._SMALL_SHARD_BYTES", 0)
    monkeypatch.setattr("ttsray.store.files._ROW_GROUP_BYTES", 1000)
    shard = write_tokens(tmp_path / "out", ROWS[::-1], shard_rows=30).info.shards[1]
    check_items(SpeechDataset(tmp_path / "out"), ROWS)
    assert reads == []
    os.truncate(tmp_path / "out" / shard.name, 100)
    with pytest.raises(TtsrayError, match=f"{shard.name} is damaged.*ttsray update"):
        SpeechDataset(tmp_path / "out", cache_dir=tmp_path)


def test_an_update_during_the_build_opens_the_new_state(out, monkeypatch):
    read_shard = StoredDataset.read_shard

    def read_then_update(*args):
        monkeypatch.setattr(StoredDataset, "read_shard", read_shard)
        table = read_shard(*args)
        replace_dataset(out, ROWS[10:])
        return table

    monkeypatch.setattr(StoredDataset, "read_shard", read_then_update)
    assert ids(SpeechDataset(out)) == [row["id"] for row in ROWS[10:]]


def test_old_caches_go_once_nobody_reads_them(out, tmp_path, cache_root):
    write_tokens(tmp_path / "another", ROWS[:3])
    SpeechDataset(tmp_path / "another")
    old = SpeechDataset(out)
    replace_dataset(out, ROWS[:9])
    assert (len(SpeechDataset(out)), len(old), count_caches(cache_root)) == (9, 40, 3)
    del old
    gc.collect()
    SpeechDataset(out)
    assert count_caches(cache_root) == 2
    for marker in cache_root.glob("*/in-use"):
        os.utime(marker, (0, 0))
    SpeechDataset(out)
    assert count_caches(cache_root) == 1


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_persistent_workers_outlast_an_update_and_follow_the_epoch(out, start):
    data = SpeechDataset(out, prompt="other", where="gender=male")
    replace_dataset(out, ROWS[:9])
    assert len(SpeechDataset(out)) == 9
    loader = DataLoader(
        data, 20, collate_fn=data.collate, num_workers=1, multiprocessing_context=start, persistent_workers=True
    )
    prompts = []
    for epoch in (0, 1):
        data.set_epoch(epoch)
        (batch,) = loader
        assert batch["id"] == [row["id"] for row in ROWS[::2]]
        assert batch["prompt_id"] == [item["prompt_id"] for item in data]
        prompts.append(batch["prompt_id"])
    assert prompts[0] != prompts[1]


def test_a_pickle_holds_no_rows_and_opens_where_there_is_no_cache(tmp_path, cache_root):
    write_tokens(tmp_path / "out", [token_row(number) for number in range(4000)], shard_rows=4000)
    data = SpeechDataset(tmp_path / "out", prompt="other", where="gender=male")
    pickled = pickle.dumps(data)
    assert len(pickled) < 2 * len(data)
    shutil.rmtree(cache_root)
    copy = pickle.loads(pickled)
    assert len(copy) == 2000 and plain(copy[1234]) == plain(data[1234])


def test_other_prompts_are_drawn_evenly_from_the_speakers_selected_clips(out):
    data = SpeechDataset(out, prompt="other", where="duration_s>0.4", seed=3)
    rows = {row["id"]: row for row in ROWS if row["duration_s"] > 0.4}
    for item in map(plain, data):
        own, other = rows[item["id"]], rows[item["prompt_id"]]
        assert other is not own and other["speaker"] == own["speaker"]
        assert (item["prompt_tokens"], item["speaker_emb"]) == (other["prompt_tokens"], other["speaker_emb"])
        assert item["speech_tokens"] == own["speech_tokens"]
    draws = Counter(data.set_epoch(epoch) or data[0]["prompt_id"] for epoch in range(700))
    assert len(draws) == sum(row["speaker"] == data[0]["speaker"] for row in rows.values()) - 1
    assert max(draws.values()) < 1.6 * min(draws.values())


def test_the_seed_decides_the_prompts(out):
    first, again, other = ([i["prompt_id"] for i in SpeechDataset(out, prompt="other", seed=s)] for s in (1, 1, 2))
    assert first == again != other


def test_lone_and_unlabelled_clips_keep_their_own_prompt(tmp_path):
    speakers = ["a", "a", "b", None, None]
    write_tokens(tmp_path / "out", [row | {"speaker": name} for row, name in zip(ROWS, speakers, strict=False)])
    with pytest.warns(UserWarning, match="3 of 5 clips keep their own prompt.*one_speaker=True"):
        data = SpeechDataset(tmp_path / "out", prompt="other")
    assert [item["speaker_emb"][0] for item in data] == [1, 0, 2, 3, 4]
    with pytest.warns(UserWarning, match="1 of 5 clips"):
        data = SpeechDataset(tmp_path / "out", prompt="other", one_speaker=True)
    assert [item["speaker_emb"][0] for item in data] == [1, 0, 2, 4, 3]


def test_wrong_indices_are_explained(tmp_path):
    write_tokens(tmp_path / "out", [token_row(number) for number in range(3)])
    data = SpeechDataset(tmp_path / "out", cache_dir=tmp_path)
    assert [data[index]["id"] for index in (-1, torch.tensor(1))] == ["clip00002", "clip00001"]
    with pytest.raises(IndexError, match="no item 3: the dataset has 3"):
        data[3]
    with pytest.raises(UsageError, match="whole number"):
        data["clip00001"]
    with pytest.raises(UsageError, match="batch_sampler="):
        next(iter(DataLoader(data, sampler=[[0, 1]])))
