import gzip
import json
import runpy
import shlex
import sys
from pathlib import Path

import pytest
import sentencepiece
import typer
from tokenizers import Tokenizer
from typer.testing import CliRunner

from tests.text_files import ENGLISH, encode, saved, voice_tokenizer
from ttsray.cli.train_tokenizer import train_tokenizer
from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError

ROOT = Path(__file__).parents[2]
PROSE = "\n".join(ENGLISH) + "\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("prose.txt").write_text(PROSE)


def run(arguments, out="out.json"):
    app = typer.Typer()
    app.command()(train_tokenizer)
    result = CliRunner().invoke(app, [*shlex.split(arguments), "--out", out], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def trained(arguments):
    run(f"{arguments} --vocab-size 70")
    return Path("out.json").read_bytes()


def rows(template):
    return "".join(template.format(i=i, text=text) + "\n" for i, text in enumerate(ENGLISH)).encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("windows.txt", PROSE.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("notepad.TXT", PROSE.encode("utf-16")),
        ("mac", PROSE.replace("\n", "\r").encode()),
        ("indented.en", rows("\t{text}  ")),
        ("book [1].txt.gz", gzip.compress(PROSE.encode(), mtime=0)),
        ("metadata.csv", rows("LJ00{i}|{text}|{text}")),
        ("filelist.txt", rows("wavs/{i}.wav|{text}")),
        ("ids.txt", rows("clip_{i}|{text}")),
        ("reversed.txt", rows("{text}\twavs/{i}.wav")),
        ("data.jsonl", rows('{{"path": "{i}.wav", "text": "{text}"}}')),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_same_text_in_any_form_gives_the_same_file(name, content):
    Path(name).write_bytes(content)
    assert trained(shlex.quote(name)) == trained("prose.txt")


def test_a_glob_of_both_forms():
    Path("parts").mkdir()
    Path("parts/a.txt").write_text("\n".join(ENGLISH[:3]))
    Path("parts/b.txt").write_text("".join(f"{i}.wav|{text}\n" for i, text in enumerate(ENGLISH[3:])))
    assert trained("'parts/*.txt'") == trained("prose.txt")


def test_lines_that_start_with_an_id_are_not_taken_for_prose():
    Path("text").write_bytes(rows("utt_000{i} {text}"))
    with pytest.raises(UsageError, match="--text"):
        run("text --vocab-size 70")


def test_bars_in_prose_stay_text():
    Path("hindi.txt").write_text("यह घर है | वह पेड़ है |\nनमस्ते|\n")
    assert "2 lines of plain text" in run("hindi.txt --vocab-size 20").stderr
    Path("table.csv").write_text("a|b\nc|d\n")
    run("--text table.csv --vocab-size 8")
    assert set(Tokenizer.from_file("out.json").get_vocab()) > set("abcd|")


def test_it_ends_with_the_fit_and_says_how_to_use_the_file():
    *_, use, fit = run("prose.txt --vocab-size 70 --clean nfkc,lower").stdout.splitlines()
    assert use == "Use it with: --set text.kind=voice_bpe --set text.model=out.json --set text.clean=nfkc,lower"
    tokens = sum(map(len, encode("voice_bpe", "out.json", ENGLISH, clean="lower")[0]))
    assert f"{tokens / len(''.join(ENGLISH)):.3f} tokens per character, unknown rate 0.000%" in fit


@pytest.mark.parametrize(
    ("cleaning", "tones"),
    [("--clean pinyin", "3"), ("--recipe ttts", "3"), ("--set text.clean=[corpus_pinyin]", "23")],
)
def test_pinyin(cleaning, tones):
    Path("data.jsonl").write_text(json.dumps({"path": "a.wav", "text": "你好", "pinyin": "ni2 hao3"}))
    run(f"data.jsonl --vocab-size 10 {cleaning}")
    assert {token for token in Tokenizer.from_file("out.json").get_vocab() if len(token) == 1} == set("nihao" + tones)


def test_sentencepiece_preset_and_extension():
    run("prose.txt --kind sentencepiece --model-type bpe --vocab-size 80", "out.model")
    assert sentencepiece.SentencePieceProcessor(model_file="out.model").vocab_size() == 80
    assert "dropped 0 of 5 lines" in run("prose.txt --preset dlas --vocab-size 100").stdout
    old = voice_tokenizer("[START]")
    Path("turkish.txt").write_text("güneş doğuyor")
    printed = run(f"turkish.txt --extend {saved(old, 'old.json')}").stdout
    assert f"new vocabulary size: {old.get_vocab_size() + 3}" in printed and "text.kind=chatterbox" in printed


@pytest.mark.parametrize(
    ("arguments", "out", "message"),
    [
        ("--vocab-size 70", "out.json", "Give a SOURCE"),
        ("prose.txt", "out.json", "--vocab-size"),
        ("prose.txt --vocab-size 5000", "out.json", "at most"),
        ("prose.txt --vocab-size 70", "prose.txt", "one of the inputs"),
        ("prose.txt --vocab-size 70", ".", "is a folder"),
        ("prose.txt --vocab-size 70", "prose.txt/out.json", "cannot be written"),
        ("absent.txt --vocab-size 70", "out.json", "absent.txt"),
        ("--text '*.md' --vocab-size 70", "out.json", "names no file"),
        ("prose.txt --vocab-size 70 --clean upper", "out.json", "no cleaning step"),
        ("prose.txt --vocab-size 70 --recipe rvc", "out.json", "reads no text"),
        ("prose.txt --vocab-size 70 --encoding nope", "out.json", "--encoding nope"),
        ("prose.txt --extend prose.txt", "out.json", "no tokenizers JSON file"),
        ("prose.txt --extend x --kind sentencepiece", "out.json", "--kind bpe"),
        ("prose.txt --vocab-size 70 --model-type bpe", "out.json", "--kind sentencepiece"),
    ],
)
def test_mistakes_write_nothing(arguments, out, message):
    with pytest.raises(UsageError, match=message):
        run(arguments, out)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("prose.txt", PROSE)]


@pytest.mark.parametrize(
    ("content", "message"), [(b"\n \n", "no text"), (b"caf\xe9", "--encoding"), ("ab".encode("utf-16-le"), "utf-16le")]
)
def test_files_without_usable_text(content, message):
    Path("bad.txt").write_bytes(content)
    with pytest.raises(TtsrayError, match=message):
        run("bad.txt --vocab-size 70")


def test_as_a_job(s3_bucket, monkeypatch, capsys):
    expected = trained("prose.txt")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    for out, status in (("relative.json", 2), (f"{s3_bucket}/tokenizer.json", 0)):
        monkeypatch.setattr(sys, "argv", ["job", "prose.txt", "--vocab-size", "70", "--out", out])
        with pytest.raises(SystemExit) as exit:
            runpy.run_path(str(ROOT / "jobs/train_tokenizer.py"), run_name="__main__")
        assert exit.value.code == status
    assert "temporary folder" in capsys.readouterr().err and not Path("relative.json").exists()
    assert storage.read_bytes(f"{s3_bucket}/tokenizer.json") == expected


def test_transcripts_count_though_their_audio_is_a_command():
    Path("kaldi").mkdir()
    Path("kaldi/text").write_bytes(rows("u{i} {text}"))
    Path("kaldi/wav.scp").write_bytes(rows("u{i} flac -cd {i}.flac |"))
    assert trained("kaldi") == trained("prose.txt")
