import subprocess
import sys

import pytest
import torch

from tests.token_data import token_row, write_tokens
from ttsray.core.errors import UsageError
from ttsray.train import ChatterboxCollator, CLVPCollator, SpeechDataset


def item(text, speech, prompt=(7, 8)):
    values = {"text_tokens": text, "speech_tokens": speech, "prompt_tokens": prompt, "speaker_emb": [0.5, 1.0]}
    return {name: torch.tensor(value) for name, value in values.items()}


def plain(batch):
    return {name: value.tolist() if isinstance(value, torch.Tensor) else value for name, value in batch.items()}


def test_the_dataset_pads_with_its_stored_ids(tmp_path):
    write_tokens(tmp_path / "out", [token_row(0), token_row(1)], pad_ids={"text_tokens": 30, "prompt_tokens": 50})
    columns = ["id", "text_tokens", "prompt_tokens", "speaker_emb", "duration_s"]
    data = SpeechDataset(tmp_path / "out", columns=columns, cache_dir=tmp_path)
    assert plain(data.collate([data[0], data[1]])) == {
        "id": ["clip00000", "clip00001"],
        "text_tokens": [[1, 2, 30], [2, 3, 4]],
        "text_tokens_lengths": [2, 3],
        "text_tokens_mask": [[True, True, False], [True, True, True]],
        "prompt_tokens": [[0, 3, 50], [1, 4, 7]],
        "prompt_tokens_lengths": [2, 3],
        "prompt_tokens_mask": [[True, True, False], [True, True, True]],
        "speaker_emb": [[0, 1, 0, 0, 0, 0, 0, 0], [1, 0, 1, 0, 0, 0, 0, 0]],
        "duration_s": pytest.approx([0.2, 0.48]),
    }


def test_the_chatterbox_batch():
    items = [item([5, 6], [1, 6562], [9]), None, item([4], [1, 2, 6562])]
    batch = ChatterboxCollator()(items)
    assert plain(batch) == {
        "text_tokens": [[255, 5, 6, 0], [255, 4, 0, 0]],
        "text_token_lens": [4, 3],
        "speech_tokens": [[1, 6562, 0], [1, 2, 6562]],
        "speech_token_lens": [2, 3],
        "speaker_emb": [[0.5, 1], [0.5, 1]],
        "prompt_tokens": [[9, 0], [7, 8]],
    }
    assert {value.dtype for name, value in batch.items() if name != "speaker_emb"} == {torch.int64}
    assert plain(ChatterboxCollator(turbo=True)(items)) == plain(batch) | {"prompt_lens": [1, 2]}
    assert ChatterboxCollator()([None]) == {}


def test_chatterbox_cuts_where_the_kit_does():
    batch = ChatterboxCollator()([item(range(1, 300), range(900))])
    assert batch["text_tokens"].tolist() == [[255, *range(1, 255), 0]]
    assert batch["speech_tokens"].tolist() == [list(range(850))]


def test_dropout_takes_embedding_and_prompt_together_and_spares_the_items():
    torch.manual_seed(0)
    items = [item([5], [1])] * 2000
    batch = ChatterboxCollator(turbo=True, conditioning_dropout=0.2)(items)
    rows = list(zip(*(batch[name].tolist() for name in ("speaker_emb", "prompt_tokens", "prompt_lens")), strict=True))
    dropped, kept = rows.count(([0, 0], [0, 0], 1)), rows.count(([0.5, 1], [7, 8], 2))
    assert 340 < dropped < 460 and dropped + kept == 2000
    assert plain(items[0]) == plain(item([5], [1]))


def test_the_clvp_batch():
    batch = CLVPCollator()([item([5, 6], [1]), None, item([4], [1, 2, 3])])
    assert plain(batch) == {
        "padded_text": [[5, 6], [4, 0]],
        "text_lengths": [2, 1],
        "padded_qmel": [[1, 0, 0], [1, 2, 3]],
        "qmel_lengths": [1, 3],
    }
    assert {value.dtype for value in batch.values()} == {torch.int64}
    assert CLVPCollator()([None]) is None


def test_wrong_use_is_named():
    with pytest.raises(UsageError, match="needs speaker_emb and prompt_tokens"):
        ChatterboxCollator()([{"text_tokens": torch.ones(1), "speech_tokens": torch.ones(1)}])
    with pytest.raises(UsageError, match="conditioning_dropout=20"):
        ChatterboxCollator(conditioning_dropout=20)


def test_a_trainer_imports_neither_ray_nor_an_encoder():
    code = "import sys, ttsray.train; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "ttsray.train.sampler" in modules
    assert not {"ray", "ttsray.steps", "ttsray.nets", "ttsray.run"} & set(modules)


class WithExtras:
    def __init__(self, collate):
        self.collate = collate

    def __call__(self, items):
        batch = self.collate(items)
        batch.update(large=torch.ones(100_000), half=torch.ones(2, dtype=torch.bfloat16))
        return batch


@pytest.mark.parametrize("collator", [None, ChatterboxCollator(turbo=True), CLVPCollator()])
def test_workers_send_small_tensors_by_value(tmp_path, collator):
    write_tokens(tmp_path / "out", [token_row(number) for number in range(6)])
    data = SpeechDataset(tmp_path / "out", cache_dir=tmp_path)
    collate = WithExtras(collator or data.collate)
    (batch,) = torch.utils.data.DataLoader(data, batch_size=6, collate_fn=collate, num_workers=1)
    expected = collate(list(data))
    assert type(batch) is dict and list(batch) == list(expected) and plain(batch) == plain(expected)
    tensors = {name: value for name, value in batch.items() if isinstance(value, torch.Tensor)}
    assert all(value.dtype == expected[name].dtype for name, value in tensors.items())
    assert {name for name, value in tensors.items() if value.is_shared()} == {"large", "half"}
