from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_files_of_make_quick_exist():
    listed = (ROOT / "tests/quick.txt").read_text().splitlines()
    assert [name for name in listed if not (ROOT / name).exists()] == []
