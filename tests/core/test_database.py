import os

import numpy as np
import pyarrow as pa
import pytest

from ttsray.core.database import GROUP_ROWS, Database, quoted

SCHEMA = pa.schema({"block": pa.int32(), "text": pa.string()})


@pytest.fixture(params=["in memory", "in files"])
def database(request):
    with Database() as database:
        if request.param == "in files":
            database.add("large", pa.table({"number": range(GROUP_ROWS)}))
        yield database


def test_a_users_text_stays_text(database):
    text = "'; DROP VIEW rows; -- $1"
    database.load("rows", SCHEMA, [pa.table({"block": [1, 2], "text": [text, "other"], "unused": [0, 0]})])
    assert database.create("rows", "SELECT * FROM rows WHERE text = $text", text=text) == 1
    assert database.table(f"SELECT text AS {quoted(text + chr(34))} FROM rows").to_pylist() == [{text + '"': text}]


def test_a_table_of_no_rows_keeps_its_types(database):
    assert database.load("rows", SCHEMA, []) == database.create("copy", "FROM rows") == 0
    assert database.table("FROM copy").schema == SCHEMA
    assert database.value("SELECT block FROM copy") is None
    assert list(database.groups("block", "FROM copy")) == []


def test_a_name_passes_between_small_and_large_tables(database):
    for count in (3, GROUP_ROWS, 2):
        database.add("rows", pa.table({"number": range(count)}))
        assert database.create("rows", "FROM rows WHERE number > 0") == count - 1
        assert database.value("SELECT max(number) FROM rows") == count - 1


def test_groups_are_whole_however_the_result_comes_in_pieces(database):
    blocks = np.random.default_rng(0).choice([0, 3, 4, 9], 100_000, p=[0.001, 0.7, 0.009, 0.29])
    database.load("rows", SCHEMA, [pa.table([blocks, ["x"] * len(blocks)], SCHEMA.names)])
    groups = database.groups("block", "FROM rows ORDER BY block")
    assert [(key, rows["block"].to_pylist()) for key, rows in groups] == [
        (key, [key] * count) for key, count in enumerate(np.bincount(blocks)) if count
    ]


def test_regrouping_keeps_any_names_and_values(database):
    codes = pa.array([[[1, 2], []], None, [[3]], [[4]]], pa.list_(pa.list_(pa.int64())))
    columns = {"Name": ["a\0b", None, "", "é"], "name": [-0.0, 1e-40, None, 1.5], 'x"': codes}
    table = pa.table({"group": [2, 1, 2, 1], "place": [1, 9, 0, 3]} | columns)
    groups = dict(database.regroup([table[:1], table[1:]], by="group", order=["place"]))
    assert groups == {1: table.take([3, 1]), 2: table.take([2, 0])}


def test_no_extension_is_downloaded(database):
    settings = "SELECT value FROM duckdb_settings() WHERE name LIKE 'auto%_known_extensions'"
    assert database.rows(settings) == [("false",), ("false",)]


def test_nothing_is_left_on_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "it's"))
    (tmp_path / "it's").mkdir()
    with Database() as database:
        database.add("numbers", pa.table({"number": range(GROUP_ROWS)}))
        assert len(os.listdir(tmp_path / "it's")) == 1
        assert database.value("SELECT count(*) FROM numbers") == GROUP_ROWS
    assert os.listdir(tmp_path / "it's") == []
