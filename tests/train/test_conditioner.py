import copy
import pickle

import pyarrow as pa
import pytest
import sentencepiece
import torch

from tests.datasets import write_dataset
from tests.text_files import ENGLISH, encode, loaded, saved, sentencepiece_bytes, voice_tokenizer
from ttsray.core.errors import UsageError
from ttsray.store.files import write_file
from ttsray.text.stored import dataset_encoder
from ttsray.train import SpeechDataset
from ttsray.train.conditioner import LUTConditioner


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditioner") / "tokenizer.model"
    path.write_bytes(sentencepiece_bytes())
    return path


def test_one_text_as_in_pocket_tts(model):
    conditioner, weight = LUTConditioner(60, model, 8, 8), torch.randn(61, 8)
    conditioner.load_state_dict({"embed.weight": weight})
    ids = sentencepiece.SentencePieceProcessor(model_file=str(model)).encode(ENGLISH[0])
    tokens = conditioner.prepare(ENGLISH[0])
    assert tokens.dtype == torch.int64 and tokens.tolist() == [ids]
    assert torch.equal(conditioner(tokens), weight[ids][None])
    assert torch.equal(conditioner(ENGLISH[0]), weight[ids][None])


def test_empty_text(model):
    conditioner = LUTConditioner(60, model, 8)
    assert conditioner.prepare("").dtype == torch.int64
    assert conditioner(conditioner.prepare("")).shape == (1, 0, 8)
    assert conditioner(["", ""]).mask.shape == (2, 0)
    assert conditioner([]).embeddings.shape == (0, 0, 8)


def test_a_list_is_padded_with_the_last_row(model):
    conditioner, texts = LUTConditioner(60, model, 8), [*ENGLISH, "", "你"]
    embeddings, mask = conditioner(texts)
    for row, text in enumerate(texts):
        assert torch.equal(embeddings[row][mask[row]], conditioner(text)[0])
    assert (~mask).any() and (embeddings[~mask] == conditioner.embed.weight[60]).all()


def test_ids_follow_the_table_to_its_device(model):
    conditioner = LUTConditioner(60, model, 8).to("meta")
    assert conditioner.prepare("a").device.type == conditioner(["a", "the"]).mask.device.type == "meta"


@pytest.mark.parametrize("keys", [("text_tokens", "text_token_lens"), ("padded_text", "text_lengths")])
def test_a_batch_padded_with_a_real_id(keys, model):
    batch = dict(zip(keys, [torch.tensor([[5, 0, 0], [0, 6, 7]]), torch.tensor([2, 3])], strict=True))
    assert LUTConditioner(60, model, 8).prepare(batch).tolist() == [[5, 0, 60], [0, 6, 7]]


def test_mistakes(model, tmp_path):
    with pytest.raises(UsageError, match="60 entries, and n_bins is 4000"):
        LUTConditioner(4000, model, 8)
    with pytest.raises(UsageError, match="the id 255"):
        LUTConditioner(60, model, 8)({"padded_text": torch.tensor([[255]]), "text_lengths": torch.tensor([1])})
    for content in (b"", b"{}", b"words"):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(UsageError, match="damaged"):
            LUTConditioner(60, tmp_path / "bad", 8)


def test_a_tokenizers_file_gives_the_ids_of_prepare(tmp_path):
    tokenizer = voice_tokenizer()
    tokenizer.enable_truncation(4)
    file, texts = saved(tokenizer, tmp_path / "t.json"), [*ENGLISH, " a  [STOP] "]
    conditioner = pickle.loads(pickle.dumps(copy.deepcopy(LUTConditioner(tokenizer.get_vocab_size(), file, 8))))
    assert [conditioner.prepare(text)[0].tolist() for text in texts] == encode("tokenizers", file, texts)[0]


@pytest.mark.parametrize("clean", ["", "lower"])
def test_from_a_dataset(clean, model, tmp_path):
    part, files = loaded("sentencepiece", model, clean=clean)
    facts, rows = part.stored_facts(files), pa.table({"id": list("abcde"), "text": ENGLISH, "duration_s": [1.0] * 5})
    assets = {
        name: write_file(str(tmp_path), f"assets/{name}", data) for name, data in part.stored_assets(files).items()
    }
    write_dataset(
        tmp_path,
        rows.append_column("text_tokens", pa.array(part.load(files, "cpu")({"text": ENGLISH})["text_tokens"])),
        recipe={"name": "test", "text": part.model_dump(mode="json")},
        parts={"text": {"fingerprint": "", "columns": ["text_tokens"], "assets": assets, "facts": facts}},
        columns=part.final_outputs(files)[:1],
    )
    data = SpeechDataset(tmp_path)
    batch = data.collate([data[i] for i in range(5)])
    conditioner = LUTConditioner.from_dataset(tmp_path, 8)
    assert torch.equal(conditioner(batch).mask, batch["text_tokens_mask"])
    if clean:
        with pytest.raises(UsageError, match="dataset_encoder"):
            conditioner.prepare("A")
        conditioner = LUTConditioner.from_dataset(tmp_path, 8, dataset_encoder(tmp_path))
    assert torch.equal(conditioner.prepare(batch["text"]), conditioner.prepare(batch))
