import hashlib
import itertools
import operator
import random
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.datasets import selected_ids, write_dataset
from ttsray.core.errors import UsageError
from ttsray.store.select import Selection, select_rows


def make_rows(count, **columns):
    return [
        {
            "id": f"c{i}",
            "speaker": f"s{i % 40}",
            "language": "en",
            "duration_s": 1.0 + i % 15,
            "audio_hash": hashlib.md5(str(i).encode()).hexdigest(),
            "text_tokens": [1, 2],
            **{name: values[i % len(values)] for name, values in columns.items()},
        }
        for i in range(count)
    ]


def store(out, rows, carried=(), shard_rows=70):
    return write_dataset(out, pa.Table.from_pylist(rows), shard_rows=shard_rows, carried_columns=list(carried))


def chosen(dataset, **selection):
    return set(selected_ids(dataset, Selection(**selection)).to_pylist())


def sides(dataset, **selection):
    return chosen(dataset, split="train", **selection), chosen(dataset, split="valid", **selection)


def ids(*numbers):
    return {f"c{number}" for number in numbers}


def test_an_empty_selection_is_everything(tmp_path):
    dataset = store(tmp_path, make_rows(100))
    assert len(selected_ids(dataset, Selection())) == 100


def test_filters_agree_with_plain_python(tmp_path):
    rng = random.Random(0)
    rows = make_rows(300, age=[str(rng.randrange(5, 120)) for _ in range(300)])
    dataset = store(tmp_path, rows, ["age"])
    operators = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "!=": operator.ne}
    for _ in range(25):
        (first, a), (second, b) = rng.choices(list(operators.items()), k=2)
        age, duration = rng.randrange(30, 90), rng.randrange(4, 12)
        expected = [row["id"] for row in rows if a(int(row["age"]), age) and b(row["duration_s"], duration)]
        selection = Selection(where=[f"age {first} {age}", f"duration_s{second}{duration}"])
        assert selected_ids(dataset, selection).to_pylist() == expected
        assert select_rows(dataset, selection).keep.tolist() == [row["id"] in expected for row in rows]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("speaker=anna, 7", ids(0, 2)),
        ("speaker=Lee, Kim", ids(3)),
        ("speaker=", ids(4)),
        ("gender=male", ids(0, 1)),
        ("Gender != MALE", ids(2, 3, 4)),
        ("mos==4", ids(0, 1)),
        ("mos>4.5", ids(2)),
        ("gold=true", ids(0, 2, 4)),
        ("language=EN", ids(0, 1, 2, 3, 4)),
        ("duration_s=1,3", ids(0, 2)),
        ("peak<=0.6", ids(0, 1, 2, 3)),
    ],
)
def test_filters_on_cells_as_people_type_them(tmp_path, where, expected):
    rows = make_rows(
        5,
        speaker=["anna", "007", "7", "Lee, Kim", None],
        gender=["male", " Male", "female", None, ""],
        mos=["4", "4.0", " 1E1", "N/A", None],
        gold=[True, False],
    )
    table = pa.Table.from_pylist(rows).append_column("peak", pa.array([0.6] * 4 + [0.7], pa.float32()))
    assert chosen(write_dataset(tmp_path, table, carried_columns=["gender", "mos", "gold"]), where=where) == expected


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"where": "length<3"}, "Choose from: id, speaker, language, duration_s"),
        ({"where": "text_tokens=1"}, "no column of single values"),
        ({"where": "duration_s"}, "is not a filter"),
        ({"where": "duration_s=<3"}, "is not a filter"),
        ({"where": {"speaker": "s1"}}, "is not a filter"),
        ({"where": "duration_s<3s"}, "needs a number"),
        ({"where": "duration_s=long"}, "needs a number"),
        ({"where": "mos>3"}, "mos holds '3,5'"),
        ({"where": "speaker=nobody"}, "'speaker=nobody' leaves none of 10 .* such as 's0'"),
        ({"without_flags": "loud"}, "no flag 'loud'.*clipping"),
        ({"split": "test"}, "Choose train, valid or all"),
        ({"split_by": "book"}, "Choose clip or speaker"),
        ({"valid_fraction": 5}, "from 0 to 1"),
        ({"split": "valid", "valid_fraction": 0}, "Raise the valid fraction"),
    ],
)
def test_a_wrong_selection_is_refused_before_any_table(tmp_path, selection, message):
    dataset = store(tmp_path, make_rows(10, mos=["4", "3,5"]), ["mos"])
    with pytest.raises(UsageError, match=message):
        select_rows(dataset, Selection(**selection))


def test_flags_leave_rows_out(tmp_path):
    dataset = store(tmp_path, make_rows(4))
    flags = pa.table({"id": ["c0", "c1", "c1"], "flag": ["clipping", "low_level", "noisy"]})
    flags = flags.replace_schema_metadata({"content_key": dataset.content_key})
    pq.write_table(flags, tmp_path / "flags.parquet")
    assert chosen(dataset, without_flags="clipping") == ids(1, 2, 3)
    assert chosen(dataset, without_flags="same_voice") == ids(0, 1, 2, 3)
    assert chosen(dataset, without_flags="Clipping, low-level") == chosen(dataset, without_flags=["all"]) == ids(2, 3)


@pytest.mark.parametrize("by", ["clip", "speaker"])
def test_the_split_stays_put_as_the_corpus_grows(tmp_path, by):
    rows = make_rows(2000)
    small = sides(store(tmp_path / "small", rows[:300]), valid_fraction=0.2, split_by=by)
    random.Random(0).shuffle(rows)
    train, valid = sides(store(tmp_path / "large", rows, shard_rows=333), valid_fraction=0.2, split_by=by)
    assert small[0] < train and small[1] < valid
    assert not train & valid and len(train | valid) == 2000
    if by == "clip":
        assert 340 < len(valid) < 460
    else:
        assert all(len({row["id"] in valid for row in rows if row["speaker"] == f"s{i}"}) == 1 for i in range(40))


def test_the_split_is_the_same_in_every_release(tmp_path):
    assert chosen(store(tmp_path, make_rows(20)), split="valid", valid_fraction=0.25) == ids(0, 1, 5, 6, 9, 10, 19)


def test_duplicates_never_lie_on_both_sides(tmp_path):
    rows = make_rows(400, audio_hash=[f"h{i}" for i in range(199)])
    dataset = store(tmp_path, rows)
    for by in ("clip", "speaker"):
        train, valid = sides(dataset, valid_fraction=0.5, split_by=by)
        for column in {"audio_hash", "speaker" if by == "speaker" else "id"}:
            assert not {r[column] for r in rows if r["id"] in train} & {r[column] for r in rows if r["id"] in valid}


def test_slices_go_to_validation_in_stretches_and_a_long_recording_gives_its_share(tmp_path):
    rows = make_rows(900)
    for i, row in enumerate(rows[:600]):
        row.update(recording=f"r{i // 6}", start_s=50.0 + 4 * (i % 6))
    for i, row in enumerate(rows[600:]):
        row.update(recording="lecture", start_s=4.0 * i)
    _, valid = sides(store(tmp_path, rows), valid_fraction=0.3)
    short = [len(valid & ids(*range(i, i + 6))) for i in range(0, 600, 6)]
    assert short.count(0) + short.count(6) > 85 and 15 < short.count(6) < 45
    lecture = [f"c{i}" in valid for i in range(600, 900)]
    assert sum(lecture) == 90
    assert sum(one != other for one, other in itertools.pairwise(lecture)) <= 4


@pytest.mark.parametrize("kind", ["speech", "clips", "slices"])
def test_no_row_changes_its_side_when_others_are_dropped(tmp_path, kind):
    def valid(name, rows):
        dataset = write_dataset(tmp_path / name, pa.Table.from_pylist(rows), recipe={"audio": {"kind": kind}})
        return chosen(dataset, split="valid", valid_fraction=0.3)

    rows = [row | {"recording": f"r{i // 40}", "start_s": 9.0 * (i % 40)} for i, row in enumerate(make_rows(200))]
    left = random.Random(0).sample(rows, 120)
    assert valid("fewer", left) == valid("all", rows) & {row["id"] for row in left}


@pytest.mark.parametrize("kind", ["speech", "slices"])
def test_a_short_recording_never_gives_validation_half_of_its_clips(tmp_path, kind):
    rows = [row | {"recording": f"r{i // 8}", "start_s": 15.0 * (i % 8)} for i, row in enumerate(make_rows(2400))]
    valid = chosen(write_dataset(tmp_path, pa.Table.from_pylist(rows), recipe={"audio": {"kind": kind}}), split="valid")
    assert max(len(valid & ids(*range(i, i + 8))) for i in range(0, 2400, 8)) <= 2


def test_a_training_row_with_the_audio_of_a_dev_or_test_row_is_on_no_side(tmp_path):
    rows = make_rows(5, split=["train", "train", "train", "dev", "test"], audio_hash=["a", "b", "c", "b", "c"])
    dataset = store(tmp_path, rows, ["split"])
    assert sides(dataset) == (ids(0), ids(3))
    assert sides(dataset, keep_flagged=True) == (ids(0, 1, 2), ids(3))


def test_a_given_split_is_honoured(tmp_path):
    labels = ["train", "TRAIN-clean-100", " Dev", "valid", "Validation", "test", None, "other"]
    rows = make_rows(8, Split=labels)
    rows[6]["audio_hash"] = rows[2]["audio_hash"]
    dataset = store(tmp_path, rows, ["Split"])
    assert sides(dataset, where="split!=other", valid_fraction=0) == (ids(0, 1), ids(2, 3, 4, 6))
    assert chosen(dataset, where="split=test") == ids(5)
    with pytest.raises(UsageError, match="holds 'other'"):
        sides(dataset)


@pytest.mark.parametrize(
    ("labels", "valid"), [(["train", "eval"], 1), (["train", "Evaluation", "test"], 1), (["train", "eval1", "dev"], 2)]
)
def test_eval_rows_are_never_trained_on_and_validate_unless_there_is_a_dev_set(tmp_path, labels, valid):
    dataset = store(tmp_path, make_rows(len(labels), split=labels), ["split"])
    assert chosen(dataset) == ids(0)
    assert sides(dataset) == (ids(0), ids(valid))


@pytest.mark.parametrize("by", ["clip", "speaker"])
def test_the_split_does_not_depend_on_where_shards_end(tmp_path, by):
    rng = random.Random(0)
    rows = make_rows(200)
    for row in rows:
        row.update(audio_hash=f"h{rng.randrange(120)}", split=rng.choice(["train", "dev", "test", *[None] * 9]))
        row.update(recording=f"r{rng.randrange(30)}", start_s=rng.uniform(0, 200))
    one, many = (store(tmp_path / str(size), rows, ["split"], size) for size in (200, 7))
    assert sides(many, valid_fraction=0.5, split_by=by) == sides(one, valid_fraction=0.5, split_by=by)


def test_a_source_that_is_all_train_is_split_by_hash(tmp_path):
    given = store(tmp_path / "given", make_rows(100, split=["train"]), ["split"])
    assert sides(given, valid_fraction=0.2) == sides(store(tmp_path / "plain", make_rows(100)), valid_fraction=0.2)


def test_values_may_be_quoted(tmp_path):
    dataset = store(tmp_path, make_rows(4, speaker=["anna", "ben", "Lee, Kim", "'q'"]))
    assert chosen(dataset, where="speaker != 'anna'") == ids(1, 2, 3)
    assert chosen(dataset, where='speaker="anna", "ben"') == ids(0, 1)
    assert chosen(dataset, where='speaker=="Lee, Kim"') == ids(2)
    assert chosen(dataset, where="speaker='q'") == ids(3)


def test_a_filter_that_would_keep_the_wrong_rows_is_refused(tmp_path):
    dataset = store(tmp_path, make_rows(4, speaker=["anna", "ben", "Ben", "Tom and Jo"]), shard_rows=1)
    for where in ("speaker!=Anna", "speaker=ben,ANNA"):
        with pytest.raises(UsageError, match="spelt 'anna'"):
            chosen(dataset, where=where)
    for joint in (" and ", " OR ", " & ", ",", "; "):
        with pytest.raises(UsageError, match="several conditions"):
            chosen(dataset, where=f"speaker!=anna{joint}duration_s<3")
    assert chosen(dataset, where="speaker!=Ben,Tom and Jo") == ids(0, 1)


def test_a_mistyped_name_is_reported_with_the_nearest(tmp_path):
    rows = make_rows(4, speaker=["anna", "Lee, Kim"])
    for row, id in zip(rows, ["LJ001-0010", "LJ001-0021", "LJ002-0021", "other"], strict=True):
        row["id"] = id
    dataset = store(tmp_path, rows, shard_rows=1)
    with pytest.warns(UserWarning, match=r"No row has the id 'LJ010-0021' \(nearest: 'LJ001-0021'\)\.$"):
        assert len(chosen(dataset, where="id!=other, 'LJ010-0021'")) == 3
    with pytest.warns(UserWarning, match=r"'x4' \(nearest: .*\) and 2,995 more"):
        assert len(chosen(dataset, where="id!=" + ",".join(f"x{n}" for n in range(3000)))) == 4
    with pytest.raises(UsageError, match=r"No row is selected.* No row has the speaker 'ana' \(nearest: 'anna'\)"):
        chosen(dataset, where="speaker=ana")
    with warnings.catch_warnings(action="error"):
        for where in ("speaker!=Lee, Kim", 'speaker="Lee, Kim"', "speaker!=", "id!='other',LJ001-0010,"):
            chosen(dataset, where=where)


def test_a_percentile_is_of_the_whole_column_whatever_else_is_selected(tmp_path):
    scores = [*map(float, range(100, -1, -1)), None, float("nan")]
    dataset = store(tmp_path, make_rows(103, quality=scores, age=[str(score or "") for score in scores]), ["age"])
    assert chosen(dataset, where=["quality>=p15"]) == ids(*range(86))
    assert chosen(dataset, where=["quality<50", "quality >= P15.5"]) == ids(*range(51, 85))
    assert chosen(dataset, where=["age>=p100"]) == ids(0)


def test_a_percentile_needs_numbers_and_an_order(tmp_path):
    dataset = store(tmp_path, make_rows(10, speaker=["p15", "p225"]))
    assert chosen(dataset, where=["speaker=p15"]) == ids(0, 2, 4, 6, 8)
    for text, message in [("duration_s>p101", "p0 to p100"), ("speaker>p15", "no row has a number")]:
        with pytest.raises(UsageError, match=message):
            chosen(dataset, where=[text])
