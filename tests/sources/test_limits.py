import gzip
import json
import os
import subprocess
import sys

import pytest

from tests.corpora import read, write
from ttsray.core.errors import UsageError


def nested(key, depth):
    return f'{{"path": "a.wav", "text": "One.", "{key}": {"[" * depth}{"]" * depth}}}'


@pytest.mark.parametrize("key", ["extra", "speaker", "offset"])
def test_a_deep_json_value_is_one_rejection(tmp_path, key):
    lines = [nested(key, depth) for depth in (100, *range(850, 1010, 3))]
    rows = read(write(tmp_path, {"l.jsonl": "\n".join([nested("extra", 99), *lines])}), "detail")
    assert rows == [None] + ["nested deeper than the limit of 100 levels"] * len(lines)


def test_a_deep_item_of_an_array(tmp_path):
    source = write(tmp_path, {"l.json": f"[{nested('x', 300)}, {nested('x', 2)}]"})
    assert read(source, "reason") == ["malformed_row", None]
    with pytest.raises(UsageError, match="limit of 100 levels"):
        read(write(tmp_path, {"l.json": f"[{nested('x', 2)}, {nested('x', 50_000)}]"}))


@pytest.mark.parametrize("filling", [b"\n", b"a|One.\n"], ids=["blank lines", "rows"])
@pytest.mark.parametrize("sound_rows", [0, 20_000])
def test_a_gzip_that_holds_gigabytes_is_refused(tmp_path, filling, sound_rows):
    start = gzip.compress("".join(f"c{n}|Line {n}.\n" for n in range(sound_rows)).encode(), 1, mtime=0)
    block = gzip.compress(filling * ((1 << 20) // len(filling)), mtime=0)
    with pytest.raises(UsageError, match="over 100 times its size"):
        read(write(tmp_path, {"l.txt.gz": start + block * 2000}))


def test_a_short_stretch_that_packs_well_is_read(tmp_path):
    content = gzip.compress(b"a|One.\n" + b" " * 900_000 + b"\nb|Two.\n", mtime=0)
    assert read(write(tmp_path, {"l.txt.gz": content}), "line", "text") == [(1, "One."), (3, "Two.")]


def test_a_terminal_that_is_not_utf_8(tmp_path):
    source = write(tmp_path, {"l.txt": "a|Café 喝茶 😀", "a.wav": 1})
    program = "import sys, contextlib\nfrom ttsray.cli.app import main\nfor extra in [], ['--rows']:\n"
    program += "  with contextlib.suppress(SystemExit): main(['check', sys.argv[1], *extra])"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    output = subprocess.check_output([sys.executable, "-c", program, source], env=environment).decode("cp1252")
    assert "Café \\u559d\\u8336 \\U0001f600" in output
    assert json.loads(output.splitlines()[-1])["text"] == "Café 喝茶 😀"
