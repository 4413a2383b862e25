import functools
import json
import os
from pathlib import Path

import pytest
import torch

from tests.targets.exporting import CODES, TEXTS, export_as, ttts_dataset
from ttsray.core.errors import UsageError
from ttsray.store.select import Selection
from ttsray.targets.export.record import RECORD_NAME

export = functools.partial(export_as, "ttts")


def read_as_ttts(to):
    rows = [json.loads(line) for line in (to / "data.jsonl").read_text("ascii").splitlines()]
    return [(row["text"], torch.load(row["path"] + ".melvq.pth", weights_only=True)) for row in rows], rows


def tree(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_ttts_reads_it_and_the_corpus_is_untouched(tmp_path):
    dataset, to = ttts_dataset(tmp_path), tmp_path / "export"
    corpus = tree(tmp_path / "corpus")
    printed = export(dataset, Selection(), to)
    items, rows = read_as_ttts(to)
    assert items == [(text, [codes]) for text, codes in zip(TEXTS, CODES, strict=True)]
    assert {os.path.dirname(row["path"]) for row in rows} == {str(to / "clips")}
    assert [Path(row["path"]).read_text() for row in rows[:2]] == ["a.wav", "b.flac"]
    assert (to / "gpt_tts_tokenizer.json").read_bytes() == b"{}"
    assert "3 clips" in printed[0] and "for 1 clip (" in printed[2] and "mel_extract.py" in printed[3]
    assert tree(tmp_path / "corpus") == corpus


def test_the_list_has_what_was_said_where_that_is_known(tmp_path):
    export(ttts_dataset(tmp_path, spoken=["一千", None, None]), Selection(), to := tmp_path / "export")
    assert [text for text, _ in read_as_ttts(to)[0]] == ["一千", *TEXTS[1:]]


def test_the_codes_of_branch_v2_are_flat_and_replace_the_others(tmp_path):
    export(ttts_dataset(tmp_path), Selection(), to := tmp_path / "export")
    printed = export(ttts_dataset(tmp_path, branch="v2"), Selection(), to)
    paths = [json.loads(line)["path"] for line in (to / "data.jsonl").read_text().splitlines()]
    assert [torch.load(f"{path}.vq.pth", weights_only=True) for path in paths] == CODES
    assert not list(to.rglob("*.melvq.pth")) and "v2 trainers need it" in printed[2]


@pytest.mark.parametrize("branch", ["master", "v2"])
def test_the_printed_steps_name_the_branch_and_the_exported_files(tmp_path, branch):
    printed = export(ttts_dataset(tmp_path, branch=branch), Selection(), tmp_path / "to")
    clone, _, setting, tokenizer, _ = (line.strip() for line in printed if line.startswith("  "))
    assert f"--branch {branch} " in clone
    assert Path(json.loads(f"{{{setting}}}")["path"]).read_text().count("\n") == len(TEXTS)
    assert Path(tokenizer).is_file()


def test_spectrograms_beside_the_audio_are_linked_unless_the_export_has_its_own(tmp_path):
    dataset, to = ttts_dataset(tmp_path), tmp_path / "export"
    export(dataset, Selection(), to)
    mels = [Path(row["path"] + ".mel.pth") for row in read_as_ttts(to)[1]]
    mels[1].write_text("made in the export")
    for name in ("a.wav", "b.flac", "long.wav"):
        (tmp_path / f"corpus/wav/{name}.mel.pth").write_text(name)
    for _ in range(2):
        assert "no .mel.pth file for 1 clip," in str(export(dataset, Selection(), to))  # the span of long.wav
        assert [mel.read_text() for mel in mels if mel.exists()] == ["a.wav", "made in the export"]


def test_a_spectrogram_goes_when_its_audio_changes_or_leaves(tmp_path):
    export(ttts_dataset(tmp_path), Selection(), to := tmp_path / "export")
    mels = [Path(row["path"] + ".mel.pth") for row in read_as_ttts(to)[1]]
    for mel in mels:
        mel.write_text("made in the export")
    export(ttts_dataset(tmp_path, audio_hashes="Xyz"), Selection(), to)
    assert [mel.exists() for mel in mels] == [False, True, True]
    export(ttts_dataset(tmp_path, audio_hashes="XyZ", codes=[*CODES[:2], [7]]), Selection(), to)
    assert [mel.exists() for mel in mels] == [False, True, False]
    export(ttts_dataset(tmp_path), Selection(where="duration_s=1"), to)
    assert not mels[1].exists()


def test_a_spectrogram_that_is_older_than_its_audio_is_not_linked(tmp_path):
    dataset, to, mel = ttts_dataset(tmp_path), tmp_path / "export", tmp_path / "corpus/wav/b.flac.mel.pth"
    mel.write_text("of the old take")
    export(dataset, Selection(), to)
    assert len(list(to.rglob("*.mel.pth"))) == 1
    os.utime(mel, (5, 5))
    assert "older than its audio" in str(export(dataset, Selection(), to))
    assert not list(to.rglob("*.mel.pth"))
    assert mel.exists()


def test_own_pinyin_and_other_codes(tmp_path):
    printed = export(ttts_dataset(tmp_path, ["corpus_pinyin"], "units"), Selection(), tmp_path / "export")
    assert [text for text, _ in read_as_ttts(tmp_path / "export")[0]][1:] == ["lv4 shai3", "yi1 tian1"]
    assert "units tokens" in printed[2]


def test_a_second_export_replaces_only_its_own_files(tmp_path):
    dataset, to = ttts_dataset(tmp_path), tmp_path / "export"
    export(dataset, Selection(), to)
    (to / "clips/mine.txt").write_text("mine")
    export(dataset, Selection(where="duration_s=2"), to)
    assert read_as_ttts(to)[0] == [("绿色", [[8191]])]
    assert len(os.listdir(to / "clips")) == 3 and (to / "clips/mine.txt").read_text() == "mine"
    assert (tmp_path / "corpus/wav/a.wav").exists()


@pytest.mark.parametrize(
    ("to", "file", "content", "message"),
    [
        ("corpus", None, None, "holds the corpus"),
        ("corpus/wav", None, None, "holds the corpus"),
        ("out/ttts", None, None, "inside the dataset"),
        ("export", "export/data.jsonl", "mine", "no export wrote it"),
        ("export", "export", "mine", "not a folder"),
        ("export", f"export/{RECORD_NAME}", '{"files": ["../corpus/wav/a.wav"]}', "damaged"),
    ],
)
def test_refusals_change_nothing(to, file, content, message, tmp_path):
    dataset = ttts_dataset(tmp_path)
    if file:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_text(content)
    before = tree(tmp_path)
    with pytest.raises(UsageError, match=message):
        export(dataset, Selection(), tmp_path / to)
    assert tree(tmp_path) == before
