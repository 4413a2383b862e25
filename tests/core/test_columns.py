import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from tests.datasets import write_dataset
from ttsray import UsageError
from ttsray.core.arrays import to_column, to_rows
from ttsray.core.columns import WrongValue
from ttsray.steps import Column
from ttsray.store.files import parquet_bytes
from ttsray.train import SpeechDataset


def random_column(seed):
    """A declaration of rank 1 to 4, and nine rows for it. A varying axis is at times empty."""
    rng = np.random.default_rng(seed)
    shape = tuple(None if rng.random() < 0.5 else int(rng.integers(1, 4)) for _ in range(1 + seed % 4))
    column = Column("x", str(rng.choice(["bool", "uint8", "int16", "int64", "float16", "float32"])), shape)
    rows = []
    for _ in range(9):
        sizes = [size or int(rng.integers(axis != column.frame_axis, 5)) for axis, size in enumerate(shape)]
        rows.append(rng.integers(0, 99, sizes).astype(column.dtype))
    return column, rows


@pytest.mark.parametrize("seed", range(40))
def test_arrays_of_any_rank_go_through_parquet_to_items_and_batches(tmp_path, seed):
    column, rows = random_column(seed)
    cells = to_column([column.conform(row) for row in rows], column.type)
    read = pq.read_table(io.BytesIO(parquet_bytes(pa.table({"x": cells}))))["x"]
    assert read.to_pylist() == [row.tolist() for row in rows]
    assert [(row.shape, row.tolist()) for row in to_rows(read.slice(2))] == [(r.shape, r.tolist()) for r in rows[2:]]

    table = pa.table({"id": list("abcdefghi"), "duration_s": [1.0] * 9, "x": cells})
    write_dataset(tmp_path / "out", table, shard_rows=4, columns=[column])
    data = SpeechDataset(tmp_path / "out", cache_dir=tmp_path)
    batch = data.collate(list(data))
    largest = np.max([row.shape for row in rows], axis=0)
    padded = [np.pad(row, [(0, more) for more in largest - row.shape]) for row in rows]
    np.testing.assert_array_equal(batch["x"].numpy(), np.stack(padded))
    if column.frame_axis is not None:
        lengths = [row.shape[column.frame_axis] for row in rows]
        assert batch["x_lengths"].tolist() == batch["x_mask"].sum(1).tolist() == lengths
        assert column.count_frames(read).tolist() == lengths
    if column.shape.count(None) > 1:
        assert batch["x_shapes"].tolist() == [list(row.shape) for row in rows]


def test_a_value_becomes_what_reading_it_back_would_give():
    assert Column("x", "float32").conform(0.1) == float(np.float32(0.1))
    assert Column("x", "int32").conform(torch.tensor(7)) == 7
    values = Column("x", "float32", (None,)).conform(torch.ones(3, dtype=torch.bfloat16, requires_grad=True))
    assert (values.tolist(), values.dtype, values.flags.writeable) == ([1, 1, 1], np.float32, False)
    assert Column("x", "int32", (None,)).conform([]).dtype == np.int32


@pytest.mark.parametrize(
    ("dtype", "shape", "value", "gave"),
    [
        ("int32", (None,), [0.5], "float64 values"),
        ("int8", (), 300, "values from 300 to 300"),
        ("uint8", (None,), [-1, 2], "values from -1 to 2"),
        ("float32", (2, None), np.zeros((5, 2)), r"the shape \[5, 2\]"),
        ("float32", (2, None), [[1, 2], [3]], "lists that make no array"),
        ("float32", (3,), 1.5, "the scalar 1.5"),
        ("float32", (), "1.5", "'1.5'"),
        ("float32", (), None, "None"),
        ("bool", (), 1, "int64 values"),
        ("string", (), 5, "5"),
        ("strings", (), "word", "'word'"),
        ("strings", (), ["word", None], "None"),
        ("string", (), "\ud800", "ud800"),
    ],
    ids=ascii,
)
def test_a_value_that_would_change_is_refused(dtype, shape, value, gave):
    with pytest.raises(WrongValue, match=gave):
        Column("x", dtype, shape).conform(value)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("float",), {}, "the type 'float'.*float32"),
        (("float32", 3), {}, "the shape 3"),
        (("float32", (-1,)), {}, "sizes and None"),
        (("string", (None,)), {}, "one string"),
        (("float32", (3,)), {"is_length": True}, "an axis that varies"),
        (("int32", (3,)), {"role": "voice"}, "floats of one fixed size"),
        (("float32", (None,)), {"vocab_size": 9}, "whole numbers"),
    ],
)
def test_a_wrong_declaration_is_refused(arguments, options, message):
    with pytest.raises(UsageError, match=message):
        Column("x", *arguments, **options)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float16", "float32", "float64", "string"])
@pytest.mark.parametrize("odd", [0, -1, 300, 2**63, 2**70, True, 0.1, 1e39, float("nan"), None, "1", [1]])
def test_many_numbers_at_once_are_as_one_by_one(dtype, odd):
    column = Column("x", dtype)
    for values in ([1, odd], [0.3, odd]):
        if (numbers := column.conform_numbers(values)) is not None:
            assert list(map(repr, numbers)) == [repr(column.conform(value)) for value in values]
            assert np.isfinite(numbers).all()
    assert (column.conform_numbers([1, 2]) == [1, 2]) == (dtype not in ("bool", "string"))
