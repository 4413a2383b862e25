"""`format_1/` is a dataset in the first release's format. It must open, as it is, in every later release."""

from pathlib import Path

from tests.projects import find_problems
from ttsray.store.dataset import open_dataset
from ttsray.train import SpeechDataset

FORMAT_1 = Path(__file__).with_name("format_1")


def test_a_dataset_of_format_1_opens_whole():
    dataset = open_dataset(FORMAT_1)
    assert find_problems(dataset) == []
    assert dataset.rejected().select(["id", "line", "reason"]).to_pylist() == [
        {"id": "gone", "line": 3, "reason": "audio_missing"}
    ]
    data = SpeechDataset(FORMAT_1, without_flags="wrong_speaker")
    assert [(data[i]["id"], data[i]["text"]) for i in range(len(data))] == [
        ("cori_1", "Did you water the tomatoes?"),
        ("john_2", "The ferry leaves at a quarter past six."),
    ]
    batch = data.collate([data[0], data[1]])
    assert batch["speaker_emb"].shape == (2, 256) and batch["prompt_tokens"].shape == (2, 75)
    assert [data[i]["speech_tokens"][-1] for i in range(2)] == [6562, 6562]
