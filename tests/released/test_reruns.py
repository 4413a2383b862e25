import shutil
from pathlib import Path

import pytest

from tests.projects import find_problems, snapshot
from tests.released import corpus
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset


@pytest.mark.parametrize("name", [pytest.param("units", marks=pytest.mark.download), "slices"])
def test_a_dataset_and_a_recipe_file_of_the_first_release_rerun_with_nothing_computed(name, tmp_path, monkeypatch):
    corpus.write_corpus(tmp_path)
    out = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    # The planning tasks' work is done in this process. Any step that ran would need Ray, and fail the test.
    monkeypatch.setattr(
        "ttsray.run.workers.Workers.map", lambda self, function, items, spread=False: map(function, items)
    )

    def state():
        data = SpeechDataset(out)
        batch = {
            name: value if isinstance(value, list) else value.tolist() for name, value in data.collate(data).items()
        }
        files = snapshot(out / "data") | snapshot(out / "pt")
        counts = data.info.counts.model_dump(exclude={"rejected_s_by_reason"})  # which that release did not note
        return batch, data.lengths.tolist(), files, data.info.vocab_sizes, data.info.pad_ids, counts

    before = state()
    assert corpus.prepare(name).rows_encoded == 0
    assert state() == before and find_problems(open_dataset(out)) == []
    upgraded = snapshot(out)
    corpus.prepare(name)
    assert snapshot(out) == upgraded


def test_only_the_clip_that_the_first_release_cut_short_is_encoded_again(tmp_path, monkeypatch):
    """`piped.mp3` has a varying bit rate and no Xing header."""
    corpus.write_corpus(tmp_path)
    out = shutil.copytree(Path(__file__).with_name("cut"), tmp_path / "cut")
    monkeypatch.chdir(tmp_path)
    stored = {item["id"]: item["duration_s"] for item in SpeechDataset(out)}
    plan = corpus.prepare("cut", dry_run=True)
    assert stored["piped"] < 2.5 and plan.audio_s == pytest.approx(stored["a"] + 3, abs=0.1)
    assert plan.rows_encoded == 1 and "1 up to date" in str(plan)
