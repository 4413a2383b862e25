import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import torchaudio

import ttsray
from tests.answers.upstream import PerFileLoop, read_audio
from tests.in_process import run_in_process
from tests.speech_models import load
from ttsray.cli.app import main
from ttsray.nets.device import Device
from ttsray.steps.speech.s3 import S3

SAMPLE = Path(ttsray.__file__).with_name("sample")
TEXTS = ["he said “no”; wait... what?", "At 10:30 — or later", "  two  spaces", "Plain text.", "ends with a dash -"]


def write_corpus(folder, shapes):
    """Speech at each (rate, channels, seconds), in LJSpeech's layout. Returns the text by id."""
    speech = np.concatenate([soundfile.read(path, dtype="float32")[0] for path in sorted(SAMPLE.glob("audio/lj*"))])
    speech, source_rate = np.tile(speech, 2), soundfile.info(next(SAMPLE.glob("audio/lj*"))).samplerate
    (folder / "wavs").mkdir(parents=True)
    texts = {}
    for i, (rate, channels, seconds) in enumerate(shapes):
        part = torch.from_numpy(speech[(i + 1) * 9000 :][: int(seconds * source_rate)])
        mono = torchaudio.functional.resample(part, source_rate, rate).numpy() * 0.9
        soundfile.write(folder / "wavs" / f"c{i}.wav", np.stack([mono, 0.5 * np.roll(mono, 9)][:channels], 1), rate)
        texts[f"c{i}"] = TEXTS[i % len(TEXTS)].strip()
    (folder / "metadata.csv").write_text("".join(f"{id}|raw|{text}\n" for id, text in texts.items()), "utf-8")
    return texts


def assert_same_as_upstream(loop, corpus, texts, folder):
    differing = 0
    for id, text in texts.items():
        ours, theirs = (
            torch.load(folder / f"{id}.pt", weights_only=True),
            loop.encode(corpus / "wavs" / f"{id}.wav", text),
        )
        assert list(ours) == ["speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens"]
        assert {k: (v.dtype, v.shape) for k, v in ours.items()} == {k: (v.dtype, v.shape) for k, v in theirs.items()}
        assert torch.equal(ours["text_tokens"], theirs["text_tokens"])
        assert (ours["speaker_emb"] - theirs["speaker_emb"]).abs().max() <= 1e-5
        differing += sum(int((ours[name] != theirs[name]).sum()) for name in ("speech_tokens", "prompt_tokens"))
    assert differing == 0  # one in 10,000 may, and these are fewer


def test_chatterbox_equals_the_upstream_loop(tmp_path, ray_session, chatterbox_models, monkeypatch):
    shapes = [(22_050, 1, 4), (16_000, 1, 0.3), (24_000, 2, 2.5), (44_100, 2, 3), (48_000, 1, 3.3), (22_050, 1, 35)]
    texts = write_corpus(tmp_path / "corpus", shapes)
    options = {"pt": "clips", "settings": "limits.speech_tokens=900"}  # or the longest clip would be left out
    ttsray.prepare(tmp_path / "corpus" / "metadata.csv", tmp_path / "out", models=chatterbox_models, **options)
    assert_same_as_upstream(PerFileLoop(chatterbox_models), tmp_path / "corpus", texts, tmp_path / "out" / "pt")

    # The full-size model again, batched as on a GPU.
    monkeypatch.setattr(Device, "__init__", functools.partialmethod(Device.__init__, wide=True))
    waves = [read_audio(tmp_path / "corpus" / "wavs" / f"c{i}.wav").numpy() for i in range(2)]
    found = load(S3(), chatterbox_models)(waves)
    for i in range(2):
        saved = torch.load(tmp_path / "out" / "pt" / f"c{i}.pt", weights_only=True)
        assert all(found[name][i].tolist() == saved[name].tolist() for name in found)
    assert len(set(found["speech_tokens"][0])) > 70  # a model that says one thing would match anything


def test_turbo_equals_the_upstream_loop_and_exports_the_same_files(tmp_path, small_chatterbox_models):
    texts = write_corpus(tmp_path / "corpus", [(22_050, 1, 1 + i) for i in range(5)])
    models, out, kit = small_chatterbox_models / "turbo", tmp_path / "out", tmp_path / "kit"
    ttsray.prepare(
        tmp_path / "corpus",
        out,
        "chatterbox-turbo",
        models=models,
        pt="clips",
        settings="speech.prompt_s=2",
        in_process=True,
    )
    loop = PerFileLoop(models, turbo=True, prompt_s=2)
    assert_same_as_upstream(loop, tmp_path / "corpus", texts, out / "pt")
    assert json.loads((out / "pt" / "preprocess_meta.json").read_text()) == {"tokenizer_len": len(loop._text)}

    for selection, ids in (([], texts), (["--where", "duration_s<2.5"], ["c0", "c1"])):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["export", str(out), "--layout", "chatterbox", "--to", str(kit), *selection])
        exported = {path.name: path.read_bytes() for path in kit.iterdir() if "ttsray" not in path.name}
        names = ["preprocess_meta.json", *(f"{id}.pt" for id in ids)]
        assert exported == {name: (out / "pt" / name).read_bytes() for name in names}


def test_a_corpus_with_nothing_to_fit_on_has_no_usable_row(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(16_000), 16_000)
    (tmp_path / "list.txt").write_text("a.wav|Hush.")
    with pytest.raises(ttsray.TtsrayError, match="No row is usable"):
        ttsray.prepare(tmp_path / "list.txt", tmp_path / "out", "units", in_process=True)
    assert list(pd.read_parquet(tmp_path / "out" / "rejected.parquet")["reason"]) == ["silent"]


def test_ttts_reads_codes_beside_the_audio_and_notices_new_ones(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    corpus = tmp_path / "corpus"
    write_corpus(corpus, [(24_000, 1, 1)] * 3)
    (corpus / "metadata.csv").write_text("c0|你好\nc1|世界\nc2|绿色\n", "utf-8")
    with pytest.raises(SystemExit, match=r"^0$"):
        arguments = ["--recipe", "ttts", "--kind", "bpe", "--vocab-size", "20", "--out", str(tmp_path / "bpe.json")]
        main(["train-tokenizer", str(corpus / "metadata.csv"), *arguments])
    torch.save([[1, 2, 3]], corpus / "wavs" / "c0.wav.melvq.pth")
    (corpus / "wavs" / "c1.wav.melvq.pth").write_bytes(b"broken")

    def prepare():
        summary = ttsray.prepare(corpus, tmp_path / "out", "ttts", settings=f"text.model={tmp_path / 'bpe.json'}")
        rows = pd.read_parquet(tmp_path / "out" / "data")
        return summary.rejected_by_reason, {row.id: list(row.speech_tokens) for row in rows.itertuples()}

    assert prepare() == ({"codes_malformed": 1, "codes_missing": 1}, {"c0": [1, 2, 3]})
    for i in range(3):
        torch.save(torch.tensor([7, i]), corpus / "wavs" / f"c{i}.wav.melvq.pth")
    assert prepare() == ({}, {"c0": [7, 0], "c1": [7, 1], "c2": [7, 2]})
