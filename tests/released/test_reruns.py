import shutil
from pathlib import Path

import pytest

from tests.projects import snapshot
from tests.released import corpus
from ttsray.store.dataset import open_dataset
from ttsray.store.verify import find_problems
from ttsray.train import SpeechDataset


@pytest.mark.parametrize("name", [pytest.param("units", marks=pytest.mark.download), "slices"])
def test_a_dataset_and_a_recipe_file_of_the_first_release_rerun_with_nothing_computed(name, tmp_path, monkeypatch):
    corpus.write_corpus(tmp_path)
    out = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    monkeypatch.chdir(tmp_path)
    # The planning tasks' work is done in this process. Any step that ran would need Ray, and fail the test.
    monkeypatch.setattr(
        "ttsray.execute.workers.Workers.map", lambda self, function, items, spread: map(function, items)
    )

    def state():
        data = SpeechDataset(out)
        batch = {
            name: value if isinstance(value, list) else value.tolist() for name, value in data.collate(data).items()
        }
        files = snapshot(out / "data") | snapshot(out / "pt")
        return batch, data.lengths.tolist(), files, data.info.vocab_sizes, data.info.pad_ids, data.info.counts

    before = state()
    assert corpus.prepare(name).rows_encoded == 0
    assert state() == before and find_problems(open_dataset(out)) == []
    upgraded = snapshot(out)
    corpus.prepare(name)
    assert snapshot(out) == upgraded
