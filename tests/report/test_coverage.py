import pyarrow as pa

from tests.datasets import write_dataset
from tests.tiny_tasks import make_tasks
from ttsray.report.coverage import Coverage, coverage_lines
from ttsray.steps import Column

ROWS = pa.table(
    {
        "id": ["a", "b", "c", "d"],
        "text": ["fine", "£5 or £6", "x" * 100 + "£\x1b", "long"],
        "lost_chars": ["", "££", "£\x1b", ""],
        "text_tokens": [[1] * 3, [1] * 4, [1], [1] * 9],
        "speech_tokens": [[1] * 5, [1] * 5, [1] * 6, [1]],
    }
)


def lines(tables, text_limit=3, speech_limit=5):
    limits = {"text_tokens": text_limit, "speech_tokens": speech_limit}
    coverage = Coverage({Column(name, "int32", (None,)): limit for name, limit in limits.items() if limit})
    for table in tables:
        coverage.add(table)
    return coverage.lines()


def test_counts_examples_and_cut_rows():
    heading, pound, escape, _, text, speech, _ = lines([ROWS])
    assert heading == "Characters become unknown or vanish in 2 rows:"
    assert pound == "  '£' U+00A3 POUND SIGN: 3 times, as in b: £5 or £6"
    assert escape == "  '\\x1b' U+001B: 1 time, as in c: ..." + "x" * 24 + "£\\x1b"
    assert text == "The trainer would cut 2 rows at 3 text ids: d (9), b (4)."
    assert speech == "The trainer would cut 1 row at 5 speech ids: c (6)."


def test_order_of_shards_does_not_matter():
    assert lines([ROWS.slice(2), ROWS.slice(0, 0), ROWS.slice(0, 2)]) == lines([ROWS])


def test_a_stored_dataset_gives_the_same_lines_in_a_task(tmp_path):
    rows = [
        row | {"id": f"{row['id']}{copy * 5 % 7}", "duration_s": 1.0} for copy in range(7) for row in ROWS.to_pylist()
    ]
    table = pa.Table.from_pylist(rows)
    tasks = make_tasks("pickled", tmp_path / "scratch")
    limits = {Column("text_tokens", "int32", (None,)): 3, Column("speech_tokens", "int32", (None,)): 5}
    assert coverage_lines(write_dataset(tmp_path, table, shard_rows=3), limits, tasks) == lines([table]) != []


def test_nothing_to_say():
    assert lines([ROWS.slice(0, 1)]) == []
    assert lines([ROWS.slice(3).drop_columns("speech_tokens")], text_limit=None) == []


def test_many_characters_stay_a_short_list():
    han = "".join(map(chr, range(0x4E00, 0x5E00)))
    found = lines([pa.table({"id": ["a"], "text": [han], "lost_chars": [han]})])
    assert len(found) == 23 and "4,076 more" in found[-2]
