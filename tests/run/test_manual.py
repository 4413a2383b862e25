"""The demo, and the examples of the README and the manual. tests/manual.py says which blocks run, and how."""

import difflib
import json
import random
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
import torchaudio

import ttsray
from tests import manual
from tests.corpora import write
from tests.in_process import run_in_process
from tests.projects import snapshot
from tests.rvc_datasets import write_content_model
from tests.speech_models import SAMPLE
from tests.token_data import token_row, write_tokens
from ttsray.cli.app import main
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset

pytestmark = pytest.mark.usefixtures("own_cache")

TASKS = {
    "README.md": "piper-data/wavs/*.wav",
    "docs/audiobook.md": "piper-data/wavs/*.wav",
    "docs/podcast.md": "for-xtts/wavs/*.wav",
    "docs/chatterbox.md": "chatterbox-data/pt/*.pt",
    "docs/own-model.md": "mimi-data/data/*.parquet",
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory, ray_session):
    """On Ray, as a new user runs it."""
    out = tmp_path_factory.mktemp("demo") / "out"
    manual.run_command(["ttsray", "demo", str(out)])
    return out


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, small_chatterbox_models):
    """A folder with the corpora and the models that the manual speaks of. `corpus` has the demo's clips."""
    folder = tmp_path_factory.mktemp("inputs")
    listed = (SAMPLE / "metadata.csv").read_text().replace("\naudio/", f"\n{SAMPLE}/audio/")
    listed = listed.replace("oranges", "crêpes")  # a letter to extend a tokenizer with
    lines = listed.splitlines(keepends=True)
    write(folder, {"corpus/metadata.csv": listed, "ljspeech/metadata.csv": "".join(lines[:3])})
    recording = (SAMPLE / "audio/lj_8.flac").read_bytes()
    write(folder, {f"{name}/lj.flac": recording for name in ("recordings", "audiobook", "podcast")})
    write(folder, {"audiobook/book.txt": lines[8].split("|")[1]})
    characters = random.Random(0).choices([chr(0x4E00 + 37 * number) for number in range(500)], k=2000)
    for number in range(25):  # so that no text is over the limit
        write(folder, {f"mandarin/{number}.wav": 1, f"mandarin/{number}.txt": "".join(characters[number::25])})
        torch.save([[number, 7]], folder / f"mandarin/{number}.wav.melvq.pth")
    shutil.copytree(small_chatterbox_models, folder / "MODELS", ignore=shutil.ignore_patterns("turbo"))
    write_content_model(folder / "MODELS/lengyue233/content-vec-best")
    return folder


@pytest.fixture
def follow(tmp_path, inputs, monkeypatch):
    """Each page has a folder of its own, and runs with no Ray. Copies of the demo spare it the encoding."""
    run_in_process(monkeypatch)

    def run(page, demo=None):
        folder = shutil.copytree(inputs, tmp_path / page)
        if demo:
            shutil.copytree(demo, folder / "ttsray-demo")
            shutil.copytree(demo, folder / "data")
        manual.follow(page, folder)
        return folder

    return run


@pytest.mark.download
@pytest.mark.parametrize(("page", "result"), TASKS.items())
def test_a_task_ends_with_a_trainers_files(follow, page, result):
    assert list(follow(page).glob(result))


@pytest.mark.parametrize("page", sorted({*manual.PAGES} - {*TASKS, "docs/extending.md"}))
def test_the_other_pages_run_as_written(demo, follow, page):
    follow(page, demo)


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", *manual.PAGES])
def test_links_lead_to_a_file_and_its_heading(page):
    path = manual.ROOT / page
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / name if name else path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_a_users_columns_work_everywhere_and_readers_never_import_the_step(follow, monkeypatch):
    folder = follow("docs/extending.md")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    out, module = folder / "peaks-data", folder / "my_steps.py"
    source = module.read_text()
    module.write_text("raise SystemExit('a reader imported the step')")

    expected = {}
    for path in sorted(SAMPLE.glob("audio/*")):
        samples, rate = soundfile.read(path, dtype="float32")
        frames = torchaudio.transforms.Resample(rate, 24_000)(torch.from_numpy(samples)).split(1200)
        expected[path.name] = torch.stack([torch.stack(frame.aminmax()) for frame in frames], 1)
    loud = {name: peaks for name, peaks in expected.items() if peaks.max() - peaks.min() >= 1}
    data = SpeechDataset(out)
    assert len(data) == len(loud) == 23
    assert data.info.counts.rejected_by_reason == {"too_faint": 1}
    for item, length in zip(data, data.lengths, strict=True):
        torch.testing.assert_close(item["peaks"], loud[item["audio"].rpartition("/")[2]])
        saved = torch.load(out / "pt" / f"{item['id']}.pt", weights_only=True)
        assert list(saved) == ["peaks", "swing", "first_word"] and torch.equal(saved["peaks"], item["peaks"])
        assert item["text"].startswith(f"{saved['first_word']} ") and length == np.ceil(100 * item["duration_s"])
    short, long = data[0], data[3]
    batch, frames = data.collate([short, long]), [item["peaks"].shape[1] for item in (short, long)]
    assert batch["peaks_mask"].sum(1).tolist() == frames and not batch["peaks"][0, :, frames[0] :].any()
    assert batch["swing"].tolist() == [short["swing"], long["swing"]]

    for command in ("verify", "report"):
        manual.run_command(["ttsray", command, str(out)])
    page = (out / "report.html").read_text()
    assert "Histogram: Swing" in page and "Histogram: Peaks, frames" in page and "float32 [2, any]" in page

    edited = source.replace("(2, None))", "(2, None), is_length=True)").replace("split()[0]", "upper()")
    module.write_text(edited.replace("= 0.1", "= 0.1\n    runs_on = 'cpu'"))
    assert ttsray.prepare("corpus", out, "peaks.yaml", as_typed=True).rows_encoded == 24  # without the gate
    assert SpeechDataset(out).lengths.tolist() == [peaks.shape[1] for peaks in expected.values()]
    assert torch.load(out / "pt" / f"{long['id']}.pt", weights_only=True)["first_word"] == long["text"].upper()


def test_the_demos_embeddings_tell_voices_and_its_units_tell_sentences(demo):
    rows = pd.read_parquet(demo / "data")
    assert len(rows) == 24
    embeddings = np.stack(rows["speaker_emb"])
    nearest = (embeddings @ embeddings.T - 2 * np.eye(24)).argmax(1)
    assert list(rows["speaker"][nearest]) == list(rows["speaker"])

    units = [tokens[np.diff(tokens, prepend=-1) != 0].tolist() for tokens in rows["speech_tokens"]]
    likeness = np.array([[difflib.SequenceMatcher(None, a, b, autojunk=False).ratio() for b in units] for a in units])
    nearest = (likeness - 2 * np.eye(24)).argmax(1)
    assert (rows["text"][nearest].to_numpy() == rows["text"].to_numpy()).sum() >= 20


def test_the_codebook_is_kept_and_the_data_needs_no_ttsray(demo, forbid_ray, capsys, tmp_path):
    forbid_ray()
    before = snapshot(demo)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["demo", str(demo)])
    assert snapshot(demo) == before and capsys.readouterr().out.count("padding") == 3
    codebook = open_dataset(demo).info.parts["speech"].assets["codebook.npy"]
    given = ttsray.prepare(SAMPLE / "metadata.csv", demo, "units", settings=f"speech.codebook={demo / codebook.name}")
    assert given.rows_encoded == 0 and np.load(demo / codebook.name).shape == (256, 768)

    ttsray.prepare(SAMPLE / "metadata.csv", shutil.copytree(demo, tmp_path / "copy"), "units", settings="speech=null")
    assert (tmp_path / "copy" / codebook.name).exists()

    code = (
        "import sys; sys.modules.update(ttsray=None, ray=None); import pandas, pyarrow.parquet as pq\n"
        "assert 'extension' not in str(pq.read_table(sys.argv[1]).schema); print(*pandas.read_parquet(sys.argv[1]))"
    )
    columns = subprocess.check_output([sys.executable, "-c", code, demo / "data"], text=True).split()
    assert columns[:7] == ["id", "audio", "text", "speaker", "language", "duration_s", "text_tokens"]


def test_a_reader_and_an_export(tmp_path):
    """They go into a copy of the package."""
    shutil.copytree(manual.ROOT / "ttsray", tmp_path / "ttsray", ignore=shutil.ignore_patterns("sample"))
    files = {block.name: block.text for block in manual.blocks("docs/extending.md") if block.name}
    write(tmp_path, files | {"takes/takes.log": files["takes.log"], "takes/anna/001.wav": 1, "takes/ben/002.wav": 1})
    with (tmp_path / "ttsray/targets/__init__.py").open("a") as file:
        file.write('LAYOUTS["captions"] = "ttsray.targets.captions:Captions"\n')
    write_tokens(tmp_path / "data", [token_row(number) for number in range(9)])

    def run(arguments):
        command = [sys.executable, "-c", "from ttsray.cli.app import main; main()", *arguments.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    rows = map(json.loads, run("check takes --rows").splitlines())
    assert [(row["id"], row["speaker"], row["text"], row["reason"]) for row in rows] == [
        ("anna/001", "anna", "The kettle is on.", None),
        ("ben/002", "ben", "Tea is ready.", None),
    ]
    run("export data --layout captions --to out --where speaker=speaker3")
    assert json.loads((tmp_path / "out/captions.json").read_text()) == {f"clip0000{n}": f"sentence {n}" for n in (3, 7)}
