"""`loader_states.json` has states of the version "loader-1", and the batches that followed them.

Every later release must load them and give the same batches. If this fails, add a state version, and keep these values.
"""

import json
from pathlib import Path

import pytest

from tests.train.loading import make_loaders, take_steps
from ttsray.train import SpeechDataset, SpeechLoader

MIMI = Path(__file__).parent / "bed3f8d" / "mimi"  # its tokenizer loses letters of every row
SAVED = json.loads(Path(__file__).with_name("loader_states.json").read_text())


def rest_of_epoch(saved, ranks):
    """Each step, as the ids of each rank's batch."""
    data = SpeechDataset(MIMI, keep_flagged=True, **saved["dataset"])
    loaders = make_loaders(data, ranks, saved["state"], **saved["loader"])
    return [" | ".join(" ".join(batch["id"]) for batch in step) for step in take_steps(loaders)]


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", SAVED)
def test_a_saved_state_goes_on_with_the_same_batches(name, ranks):
    assert rest_of_epoch(SAVED[name], ranks) == SAVED[name][f"rest on {ranks}"]


def test_a_real_dataset_has_the_same_items_streamed_and_cached():
    def items(**options):
        loader = SpeechLoader(SpeechDataset(MIMI, keep_flagged=True, **options), 200, collate_fn=list)
        return {item["id"]: as_lists(item) for batch in loader for item in batch}

    def as_lists(item):
        return {name: value.tolist() if hasattr(value, "tolist") else value for name, value in item.items()}

    assert items(cache_gb=4.5e-5) == items()
