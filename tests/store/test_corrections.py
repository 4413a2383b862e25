import csv
import io
import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from ttsray.core.errors import UsageError
from ttsray.store.corrections.file import CorrectionsFile, locked, read_edits

CLEAN = 'id,text,speaker,drop\n007,"Yes, ""café"".",,\nb,,19,no\nc,\'Tis so,,X\n'
MEANT = [
    {"id": "007", "text": 'Yes, "café".'},
    {"id": "b", "speaker": "19", "drop": "no"},
    {"id": "c", "text": "'Tis so", "drop": "yes"},
]
AWKWARD = [
    *("=1+1", "+49 30 1234", "-Yes", "@home", "007", "1.50", "19.0", "1e5", "3/4", "May 5", "12:30 PM", "50%", "true"),
    *("1234567890123456", "'Tis", "''", "'=1", "'007", '"Yes," he said', '"=1', "a\nb", "a\r\nb", "a\n\n=1", "a;=1"),
    *("a,'-b", "#NAME?", "Err:502", "2024-01-02", "(5)", "plain", "19", "a|b\tc", "好。"),
]


def read(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    rows = {}
    for edit in read_edits([str(path)]):
        rows.setdefault(edit.id, {"id": edit.id})[edit.field] = edit.value
    return list(rows.values())


def save(path, changes):
    file = CorrectionsFile(str(path))
    with locked([file]):
        file.read()
        file.save(changes)


def resaved(text, opened_with=",", change=str, **dialect):
    rows = [list(map(change, row)) for row in csv.reader(io.StringIO(text, newline=""), delimiter=opened_with)]
    file, width = io.StringIO(), max(map(len, rows))
    csv.writer(file, **dialect).writerows(row + [""] * (width - len(row)) for row in rows)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + resaved(CLEAN, delimiter=";"),
        resaved(CLEAN, delimiter="\t").encode("utf-16"),
        resaved(CLEAN, quoting=csv.QUOTE_ALL, lineterminator="\r"),
        resaved(CLEAN, opened_with=";", delimiter=";"),
        "sep=,\nMy fixes,,,\n\n" + CLEAN.replace("id,text", " ID ,Text").replace("\nb,", "\n,,,\nb ,") + ",,,\n",
        CLEAN.replace("19,no", "19.0,0.0").replace("X", "TRUE").rstrip(),
        'Drop|note|speaker|text|id\n|sure?||Yes, "café".|007\nno||19||b\nyes|||\'Tis so|c\n|only a note|||d\n',
        CLEAN.replace("19,no", "18,yes") + "id,text,speaker,drop\nb,,19,no\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path / "c.csv", content) == MEANT


def test_a_columns_name_may_be_written_in_words(tmp_path):
    rows = read(tmp_path / "fixes.csv", "ID,Start (s),End S,start of take\na,1,2,3\n")
    assert rows == [{"id": "a", "start_s": "1.0", "end_s": "2.0"}]


def test_lines_count_the_breaks_inside_cells(tmp_path):
    (tmp_path / "c.csv").write_text('Title\nid,text\na,"one\ntwo"\n\nb,three\n')
    assert [origin.line for origin in read_edits([str(tmp_path / "c.csv")]).values()] == [3, 6]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,Hello\n", "has no header"),
        ("id,drop\na,yes\nb,maybe\n", "line 3: drop is 'maybe'"),
        ("id,text\n,Hello\n", "line 2: the id is empty"),
        ("id,text\na,Hello, world\n", "line 2: a ',' seems to cut"),
        ("id,text,speaker\na,Hello, world.\n", "line 2: a ',' seems to cut"),
        ('id,text\na,"Hello\nb,there\n', "line 2: a quoted cell"),
        ("id,text,speeker\n", "line 1: the column 'speeker' would change nothing. Name it speaker"),
        ("id,text,Text\n", "two columns are named text"),
        ("id,text\na,#NAME?\n", "line 2: the text is #NAME?"),
        ("id,text\na,café\n".encode("cp1252"), "line 2: byte 0xE9 is not UTF-8"),
        (b"PK\x03\x04", "is a workbook"),
        ("id,start_s\na,1:05\n", "line 2: start_s is '1:05'"),
        ("id,end_s\na,nan\n", "line 2: end_s is 'nan'"),
        pytest.param("id,text\na," + "x" * 60_000_000, "line 2: a row may hold 100,000 characters", id="huge cell"),
        pytest.param('id\ttext\na\t"' + "x\n" * 60_000 + '"', "line 2: a row may hold", id="cell of many lines"),
        pytest.param("id,text\n" + "\n" * 2**20, "1,048,576 lines at most", id="long"),
    ],
)
def test_a_fault_is_named_and_the_file_is_left_alone(tmp_path, content, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        read(tmp_path / "c.csv", content)
    before = (tmp_path / "c.csv").read_bytes()
    with pytest.raises(UsageError):
        save(tmp_path / "c.csv", {"z": {"drop": "yes"}})
    assert (tmp_path / "c.csv").read_bytes() == before


def spreadsheet(cell):
    """What one makes of a cell, as far as these texts go."""
    assert not re.match(r"[=+\-@]", cell), "a formula"
    if re.fullmatch(r"\d+(\.\d+|e\d)?", cell):
        return f"{float(cell):.11G}"
    return "changed" if re.fullmatch(r"true|\d+[-/:%][-\d]*( PM)?|May \d|\(\d\)", cell) else cell


@pytest.mark.parametrize("opened_with", [",", ";"])
def test_our_text_is_no_formula_and_comes_back_unchanged(tmp_path, opened_with):
    draw = random.Random(0)
    texts = AWKWARD + ["".join(draw.choices("'\"=-,;|\n 0.1ea", k=draw.randint(1, 6))).strip() for _ in range(2000)]
    texts = list(dict.fromkeys(filter(None, texts)))
    path = tmp_path / "c.csv"
    save(path, {text: {"text": text, "speaker": text} for text in texts})
    written = path.read_bytes().decode("utf-8-sig")
    saved = resaved(written, opened_with, spreadsheet, delimiter=";")
    for content in [written, saved] if opened_with == "," else []:
        assert [(row["id"], row["text"], row["speaker"]) for row in read(path, content)] == [(t, t, t) for t in texts]


def test_our_file_reads_the_same_from_a_spreadsheet_that_expects_semicolons(tmp_path):
    texts = {"a": "One; two, three", "b": 'A "word"', "c": "Plain"}
    save(tmp_path / "c.csv", {id_: {"text": text, "drop": "yes"} for id_, text in texts.items()})
    rows = read(tmp_path / "c.csv", resaved((tmp_path / "c.csv").read_text("utf-8-sig"), ";", delimiter=";"))
    assert {row["id"]: row["text"] for row in rows if row["drop"]} == texts


def test_writing_keeps_the_users_own_rows_columns_and_link(tmp_path):
    own, link = tmp_path / "own.csv", tmp_path / "link.csv"
    own.write_text("My fixes\nNote;ID;Text\nask Sam;a;One\n\n=B2; b ;Two\n;c;Three\n;a;Uno")
    own.chmod(0o640)
    link.symlink_to(own)
    save(link, {"a": {"text": None}, "c": {"speaker": "x;y"}, "d": {"text": "Four"}})
    assert (
        own.read_text("utf-8-sig")
        == 'My fixes\nNote;ID;Text;speaker\nask Sam;a;;\n\n=B2; b ;Two\n;c;Three;"x;y"\n;d;Four;\n'
    )
    assert link.is_symlink() and own.stat().st_mode & 0o777 == 0o640


def test_writers_at_the_same_time_lose_nothing(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: save(tmp_path / "c.csv", {f"c{number}": {"drop": "yes"}}), range(40)))
    assert len(read_edits([str(tmp_path / "c.csv")])) == 40
