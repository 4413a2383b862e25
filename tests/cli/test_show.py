"""`ttsray show`, against plain Python on the same rows."""

import json
import random
import subprocess
import sys

import pyarrow as pa
import pytest

from tests import manual
from tests.datasets import write_dataset
from ttsray.cli.show import show
from ttsray.core import database
from ttsray.core.errors import UsageError
from ttsray.report import write_report

ODD_NAME = 'Take "2"; --'
REJECTED = [{"id": f"lost{n}", "reason": reason, "detail": "why"} for n, reason in enumerate(["silent", "x", "silent"])]


def make_rows():
    rng = random.Random(0)
    return [
        {
            "id": f"clip{number:02}",
            "speaker": rng.choice(["anna", "anna", "ben", None]),
            "text": None,
            "duration_s": rng.randrange(8, 40) / 4,
            "clipped_share": rng.choice([0.0, 0.0, 0.1]),
            "rms_db": rng.choice([-20.0, -20.0, -70.0]),
            ODD_NAME: rng.choice([0.6, 0.7, None, float("nan")]),
            "codes": [number, 1],
        }
        for number in rng.sample(range(60), 60)
    ]


ROWS = make_rows()


def flags_of(row):
    return ["clipping"] * (row["clipped_share"] > 0) + ["low_level"] * (row["rms_db"] < -60)


def stored(folder, rows):
    table = pa.Table.from_pylist(rows)
    for name, type in (("text", pa.string()), (ODD_NAME, pa.float32())):
        table = table.set_column(table.column_names.index(name), name, table[name].cast(type))
    return write_dataset(folder, table, shard_rows=17, rejected=REJECTED, carried_columns=[ODD_NAME])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    dataset = stored(tmp_path_factory.mktemp("shown"), ROWS)
    write_report(dataset)
    return dataset.location


@pytest.fixture
def objects(out, capsys):
    def run(*options, folder=out):
        manual.run_command(["ttsray", "show", str(folder), "--json", *options])
        return [json.loads(line, parse_constant=pytest.fail) for line in capsys.readouterr().out.splitlines()]

    return run


@pytest.mark.parametrize("group_rows", [9, database.GROUP_ROWS])
def test_rows_are_filtered_sorted_and_limited(objects, monkeypatch, group_rows):
    monkeypatch.setattr(database, "GROUP_ROWS", group_rows)
    wanted = [row for row in ROWS if row["speaker"] == "anna" and row["rms_db"] > -30]
    wanted.sort(key=lambda row: (-row["duration_s"], row["id"]))
    names = ["id", "speaker", "duration_s", "rms_db", "flags", "text"]
    expected = [{name: (row | {"flags": flags_of(row)})[name] for name in names} for row in wanted[:12]]
    found = objects("--where", "speaker=anna", "--where", "rms_db>-30", "--sort", "-duration_s", "--limit", "12")
    assert found == expected and list(found[0]) == names


@pytest.mark.parametrize("sign", ["", "-"])
def test_any_column_sorts_with_its_empty_cells_last(objects, sign):
    values = [row[ODD_NAME] for row in objects("--sort", sign + ODD_NAME, "--columns", f"{ODD_NAME},codes")]
    numbers = sorted((row[ODD_NAME] for row in ROWS if row[ODD_NAME] in (0.6, 0.7)), reverse=bool(sign))
    assert values == numbers + [None] * (len(ROWS) - len(numbers))


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("flags=clipping", lambda flags: "clipping" in flags),
        ("flags!=clipping,low-level", lambda flags: not flags),
        ("flags=", lambda flags: not flags),
        ("flags!=", bool),
    ],
)
def test_flags_filter(objects, text, holds):
    expected = sorted(row["id"] for row in ROWS if holds(flags_of(row)))
    assert [row["id"] for row in objects("--where", text, "--columns", "id")] == expected


def test_flags_that_lag_are_worked_out(objects, tmp_path):
    stored(tmp_path, ROWS)
    assert objects(folder=tmp_path) == objects()


@pytest.mark.parametrize(
    ("by", "values"), [("speaker", lambda row: [row["speaker"]]), ("flags", lambda row: flags_of(row) or [None])]
)
def test_groups(objects, by, values):
    groups = {}
    for row in ROWS:
        for value in values(row):
            groups.setdefault(value, []).append(row["duration_s"])
    expected = [{by: value, "clips": len(own), "duration_s": sum(own)} for value, own in groups.items()]
    assert objects("--by", by) == sorted(expected, key=lambda group: -group["duration_s"])
    (fewest,) = objects("--by", by, "--sort", "clips", "--limit", "1")
    assert fewest["clips"] == min(group["clips"] for group in expected)


def test_rejected_rows(objects):
    assert objects("--rejected", "--where", "reason=silent") == [REJECTED[0], REJECTED[2]]
    groups = objects("--rejected", "--by", "reason")
    assert [(group["reason"], group["clips"]) for group in groups] == [("silent", 2), ("x", 1)]


def test_alone_it_gives_the_totals_and_the_speakers(out, capsys):
    show(out)
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    anna = [row["duration_s"] for row in ROWS if row["speaker"] == "anna"]
    clipping, low = (sum(flag in flags_of(row) for row in ROWS) for flag in ("clipping", "low_level"))
    assert lines[1:7] == [
        f"Kept: 60 clips ({sum(row['duration_s'] for row in ROWS) / 60:.1f} min)",
        "Rejected: 2 silent, 1 x",
        f"Flagged: {clipping} clipping, {low} low_level",
        "",
        "speaker clips duration_s time",
        f"anna {len(anna)} {sum(anna):.2f} {sum(anna) / 60:.1f} min",
    ]


def test_a_table_lines_up_and_sends_no_codes(tmp_path, capsys):
    rows = [ROWS[0] | {"id": "a", "speaker": "小明", "text": "One\x1b[2J\n"}, ROWS[0] | {"id": "b", "speaker": None}]
    show(stored(tmp_path, [*rows, ROWS[1]]).location, columns="id,speaker,text", limit=2)
    printed = capsys.readouterr()
    assert printed.out.splitlines() == ["id  speaker  text", "a   小明     One\\x1b[2J\\n", "b   -        -"]
    assert printed.err.startswith("The first 2 of 3.")


def test_no_match_is_no_error_and_a_near_name_is_pointed_out(out, capsys):
    with pytest.warns(UserWarning, match="'ana' .nearest: 'anna'"):
        show(out, where=["speaker=ana"])
    assert capsys.readouterr() == ("", "No row matches.\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "id,nothing"}, "'nothing' names no column. Choose from: id, speaker"),
        ({"sort": "codes"}, "holds lists"),
        ({"by": "speaker", "sort": "id"}, "takes one of: speaker, clips, duration_s"),
        ({"by": "speaker", "columns": "id"}, "Leave out --columns"),
        ({"where": ["flags=loud"]}, "no flag 'loud'"),
        ({"where": ["duration_s"]}, "not a filter"),
    ],
)
def test_a_wrong_option_is_named(out, options, message):
    with pytest.raises(UsageError, match=message):
        show(out, **options)


def test_it_loads_no_heavy_library(out):
    code = "import sys, ttsray.cli.app as app; app.show(sys.argv[1], sort='id'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, out], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "ray", "scipy"} & set(modules.split())
