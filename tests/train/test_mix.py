import json
import pickle
import shutil
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader

from tests.in_process import run_in_process
from tests.projects import Project
from tests.targets.clip_corpus import prepared
from tests.token_data import token_row, write_tokens
from ttsray.core.errors import UsageError
from ttsray.train import BucketSampler, MixedDataset, SpeechDataset

RELEASED = Path(__file__).parents[1] / "released"

pytestmark = pytest.mark.usefixtures("own_cache")


def altered(tmp_path, name, changes):
    """A dataset of the first release, and a copy with other values in dataset.json and other fingerprints."""
    out = shutil.copytree(RELEASED / name, tmp_path / "other")
    info = json.loads((out / "dataset.json").read_text())
    for part in info["parts"].values():
        part["fingerprint"] = "other"
    for path, value in changes.items():
        *folders, key = path.split("/")
        place = info
        for folder in folders:
            place = place[folder]
        place[key] = value
    (out / "dataset.json").write_text(json.dumps(info))
    return RELEASED / name, out


def test_items_run_through_the_datasets_and_prompts_stay_within_each(tmp_path):
    write_tokens(tmp_path / "a", [token_row(number) for number in range(12)])
    rows = [{k: v for k, v in token_row(number).items() if k != "gender"} for number in range(100, 120)]
    write_tokens(tmp_path / "b", rows, carried_columns=[])
    a, b = (SpeechDataset(tmp_path / name, prompt="other") for name in "ab")
    mix = MixedDataset([a, b])
    assert mix.groups.tolist() == [0] * 12 + [1] * 20
    assert mix.lengths.tolist() == [len(item["speech_tokens"]) for item in mix]
    assert [mix[index]["id"] for index in (0, 11, 12, -1)] == ["clip00000", "clip00011", "clip00100", "clip00119"]

    before = [item["prompt_id"] for item in mix]
    mix.set_epoch(1)
    after = [item["prompt_id"] for item in pickle.loads(pickle.dumps(mix))]
    assert before[:12] != after[:12] and before[12:] != after[12:]
    assert max(after[:12]) < "clip00100" <= min(after[12:])

    sampler = BucketSampler(mix.lengths, 200, groups=mix.groups, weights=[3, 1])
    for indices, batch in zip(sampler, DataLoader(mix, batch_sampler=sampler, collate_fn=mix.collate), strict=True):
        assert "gender" not in batch and batch["speech_tokens_lengths"].tolist() == mix.lengths[indices].tolist()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("units", {"parts/speech/models/codebook/sha256": "0"}, r"speech_tokens means .*--set speech.codebook="),
        ("units", {"recipe/speech/layer": 9}, "speech.layer is 6 in one and 9"),
        ("units", {"parts/speaker/models/weights/sha256": "0"}, "speaker_emb means .* the weights files differ"),
        ("units", {"recipe/text/kind": "turbo"}, "text_tokens means .* text.kind"),
        ("units", {"vocab_sizes/text_tokens": 9}, "vocabulary sizes are 6 and 9"),
        ("slices", {"recipe/audio/sample_rate": 48_000}, "waveform means .* 32000 and 48000"),
    ],
)
def test_datasets_that_mean_different_things_are_refused_by_name(tmp_path, name, changes, message):
    first, second = altered(tmp_path, name, changes)
    with pytest.raises(UsageError, match=f"{first} and {second} cannot be mixed: .*{message}"):
        MixedDataset([SpeechDataset(first), SpeechDataset(second)])


def test_a_column_that_differs_can_be_left_out(tmp_path):
    both = altered(tmp_path, "units", {"parts/speaker/models/weights/sha256": "0"})
    assert len(MixedDataset([SpeechDataset(out, columns=["speech_tokens"]) for out in both])) == 4
    with pytest.raises(UsageError, match="only the first has text_tokens"):
        MixedDataset([SpeechDataset(both[0], columns=["speech_tokens"]), SpeechDataset(both[1])])
    with pytest.raises(UsageError, match="lengths count speech_tokens"):
        MixedDataset([SpeechDataset(RELEASED / name, columns=["id"]) for name in ("units", "slices")])
    with pytest.raises(UsageError, match="a list of SpeechDatasets"):
        MixedDataset(both)


def test_what_changes_no_meaning_is_no_obstacle(tmp_path):
    changes = {"recipe/text/clean": ["lower"], "recipe/limits/text_tokens": 99, "recipe/speech/prompt_s": 1.0}
    changes |= {"recipe/speech/codebook": "/my/book.npy", "parts/speech/models/codebook/reference": "/my/book.npy"}
    mix = MixedDataset([SpeechDataset(out) for out in altered(tmp_path, "units", changes)])
    tokens = mix.collate([mix[0], mix[2]])["speech_tokens"]
    assert torch.equal(tokens[0], tokens[1])


def test_prepared_datasets_mix_unless_a_step_or_a_tokenizer_differs(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    project = Project(tmp_path, clips=3, on_device=False)

    def made(name, *settings):
        project.out = tmp_path / name
        project.prepare(settings=settings)
        return SpeechDataset(project.out)

    first = made("first")
    assert len(MixedDataset([first, made("alike", "text.clean=[lower]", "limits.text_tokens=99")])) == 6
    with pytest.raises(UsageError, match="stride is 61 in one and 7"):
        MixedDataset([first, made("stride", "speaker.stride=7")])
    project.first_id = 2
    with pytest.raises(UsageError, match="text_tokens means different things"):
        MixedDataset([first, made("letters")])


@pytest.mark.parametrize(
    ("shared", "speakers"), [(False, ["anna", "ben", "ben", "cleo"]), (True, ["anna", "ben", "cleo"])]
)
def test_speakers_are_numbered_across_the_datasets(tmp_path, shared, speakers):
    first, second = map(SpeechDataset, altered(tmp_path, "slices", {"speakers": ["ben", "cleo"]}))
    mix = MixedDataset([first, second, first], shared_speakers=shared)
    own = [item["speaker_id"] for item in first]
    assert mix.speakers == speakers and set(own) == {0, 1}
    assert [item["speaker_id"] for item in mix] == own + [number + len(speakers) - 2 for number in own] + own


def test_waveforms_mix_at_one_rate_only(tmp_path):
    out = prepared(tmp_path, [{}])
    fast, slow = (SpeechDataset(out, columns=["text"], sample_rate=rate) for rate in (24_000, 16_000))
    mix = MixedDataset([fast, fast])
    assert mix.collate(list(mix))["waveform"].shape == (2, 36_000)
    with pytest.raises(UsageError, match=r"waveform means .* 24000 and 16000"):
        MixedDataset([fast, slow])


def test_known_speakers_keep_their_numbers_when_an_earlier_dataset_gains_one(tmp_path):
    first, second = map(SpeechDataset, altered(tmp_path, "slices", {"speakers": ["cleo", "dora"]}))
    before = MixedDataset([first, second])
    first.info.speakers.append("eve")
    after = MixedDataset([first, second], known_speakers=json.loads(json.dumps(before.speaker_keys)))
    assert after.speakers == ["anna", "ben", "cleo", "dora", "eve"]
    assert [item["speaker_id"] for item in after] == [item["speaker_id"] for item in before]
    with pytest.raises(UsageError, match="speaker_keys"):
        MixedDataset([first, second], known_speakers=before.speakers)
