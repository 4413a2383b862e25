import json
import random
from collections import Counter
from itertools import islice, pairwise

import pytest
import sentencepiece
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

from tests.text_files import ENGLISH, hub_file, voice_tokenizer
from ttsray.core.errors import UsageError
from ttsray.steps.text import TOKENIZERS
from ttsray.steps.text.training.bpe import train_dlas, train_voice_bpe
from ttsray.steps.text.training.extend import extend
from ttsray.steps.text.training.lines import Lines
from ttsray.steps.text.training.merges import learn_merges
from ttsray.steps.text.training.result import measure_fit
from ttsray.steps.text.training.sentencepiece_model import train_sentencepiece
from ttsray.text.tokenizers.json_tokenizer import read_spec

NEW = ["Güneş doğuyor, güneş batıyor.", "Привет, большой мир! Привет!", "नमस्ते दुनिया, नमस्ते", "港口的灯亮了 港口"] * 2


@pytest.fixture
def lines(tmp_path):
    return lambda texts: Lines(texts, tmp_path / "lines")


def test_voice_bpe_round_trips_and_repeats(lines):
    texts = [*ENGLISH, *NEW, "two  spaces\tand\u00a0a tab\nand [a] {b} — c "]
    data = train_voice_bpe(lines(texts), 150).data
    assert data == train_voice_bpe(lines(texts), 150).data
    library = Tokenizer.from_buffer(data)
    assert [library.id_to_token(i) for i in range(3)] == ["[STOP]", "[UNK]", "[SPACE]"]
    assert library.get_vocab_size() == 150
    for text in texts:
        ids = library.encode(text.replace(" ", "[SPACE]")).ids
        assert ids == library.encode(text).ids
        assert library.decode(ids, skip_special_tokens=False).replace(" ", "").replace("[SPACE]", " ") == text
        assert TOKENIZERS["tokenizers"]().open(data, "").encode(text) == (ids, "")
        assert TOKENIZERS["voice_bpe"]().open(data, "").encode(text).lost == ""


def test_dlas_preset(lines):
    texts = [*ENGLISH, "Café", "a|b"]
    trained = train_dlas(lines(texts), 120)
    assert all(train_dlas(lines(texts), 120).data == trained.data for _ in range(5))
    assert trained.notes == ("The character filter dropped 2 of 7 lines:", "  'é' in: Café", "  '|' in: a|b")
    library = Tokenizer.from_buffer(trained.data)
    assert {i: token.content for i, token in library.get_added_tokens_decoder().items()} == {0: "[STOP]", 1: "[UNK]"}
    assert library.get_vocab_size() == 120 and library.token_to_id("é") is None
    encoding = library.encode("Zebras HOVER")
    assert "$$$e" in encoding.tokens and library.decode(encoding.ids) == "zebras hover"
    with pytest.raises(UsageError, match="drops all 1 line"):
        train_dlas(lines(["你好"]), 120)


@pytest.mark.parametrize("model_type", ["unigram", "bpe"])
def test_sentencepiece_knows_every_character(model_type, lines):
    texts = [*ENGLISH, "long " * 2000 + "ж"]
    data = train_sentencepiece(lines(texts), 50, model_type).data
    assert data == train_sentencepiece(lines(texts), 50, model_type).data
    library = sentencepiece.SentencePieceProcessor(model_proto=data)
    assert library.vocab_size() == 50 and library.decode(library.encode(texts)) == texts


@pytest.mark.parametrize(
    "train",
    [
        train_voice_bpe,
        train_dlas,
        lambda lines, size: train_sentencepiece(lines, size, "unigram"),
        lambda lines, size: train_sentencepiece(lines, size, "bpe"),
        lambda lines, size: extend(read_spec(voice_tokenizer().to_str().encode(), ""), "old", lines, size),
    ],
)
@pytest.mark.parametrize(("size", "bound"), [(1, "at least"), (10, "at least"), (50_000, "at most")])
def test_the_size_that_a_refusal_names_works(train, size, bound, lines):
    corpus = lines([*ENGLISH, *NEW])
    with pytest.raises(UsageError, match=f"--vocab-size {size} is too") as refusal:
        train(corpus, size)
    named = int(str(refusal.value).split(bound)[1].split()[0].rstrip(".,"))
    trained = train(corpus, named)
    assert TOKENIZERS[trained.kind]().open(trained.data, "").vocab_size == named


def trained_on_english(model, trainer, pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    tokenizer.train_from_iterator(ENGLISH, trainer)
    tokenizer.add_special_tokens(["[laugh]", "[sigh]"])  # outside the model's own vocabulary
    return tokenizer


SMALL = {"vocab_size": 90, "special_tokens": ["[UNK]"], "show_progress": False}
OLD = {
    "chatterbox": lambda: voice_tokenizer("[START]", "[laugh]"),
    "prefix": lambda: trained_on_english(
        models.BPE(unk_token="[UNK]"),
        trainers.BpeTrainer(continuing_subword_prefix="$$$", **SMALL),
        pre_tokenizers.Whitespace(),
        normalizers.Lowercase(),
    ),
    "suffix": lambda: trained_on_english(
        models.BPE(unk_token="[UNK]"),
        trainers.BpeTrainer(end_of_word_suffix="</w>", **SMALL),
        pre_tokenizers.Whitespace(),
    ),
    "wordpiece": lambda: trained_on_english(
        models.WordPiece(), trainers.WordPieceTrainer(**SMALL), pre_tokenizers.Whitespace()
    ),
    "unigram": lambda: trained_on_english(
        models.Unigram(), trainers.UnigramTrainer(unk_token="[UNK]", **SMALL), pre_tokenizers.Metaspace()
    ),
    "gpt2": lambda: Tokenizer.from_file(hub_file("openai-community/gpt2", "tokenizer.json")),
}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.download] * (name == "gpt2")) for name in OLD])
def test_extending_keeps_the_old_and_covers_the_new(name, lines):
    old = OLD[name]()
    trained = extend(read_spec(old.to_str().encode(), name), name, lines([*NEW, *ENGLISH, "“a” “b”"]), None)
    new = Tokenizer.from_buffer(trained.data)
    assert old.get_vocab().items() < new.get_vocab().items()
    assert sorted(new.get_vocab().values()) == list(range(new.get_vocab_size()))
    assert trained.notes[-1].endswith(f": {new.get_vocab_size()}")

    draw = random.Random(0)
    words = [*" ".join(ENGLISH).split(), "[laugh]", "“a”"]
    texts = [draw.choice([" ", ""]).join(draw.choices(words, k=3)) for _ in range(500)]
    covered = [text for text in texts if old.token_to_id("[UNK]") not in old.encode(text).ids]
    assert len(covered) > 200
    assert [new.encode(text).ids for text in covered] == [old.encode(text).ids for text in covered]

    tokenizer = TOKENIZERS[trained.kind]().open(trained.data, name)
    assert [tokenizer.encode(text).lost for text in NEW] == [""] * len(NEW)
    assert len(new.encode("港口").ids) <= 2
    assert len(new.encode("Привет").ids) == 1
    assert len(new.encode(NEW[2]).ids) < len(NEW[2])  # GPT-2 ends a word at each vowel sign, so pieces stay short
    if name == "gpt2":
        assert isinstance(new.decoder, decoders.ByteLevel)
        assert [new.decode(new.encode(text).ids) for text in NEW] == NEW


def test_extending_with_nothing_new(lines):
    with pytest.raises(UsageError, match="already has every character"):
        extend(json.loads(voice_tokenizer().to_str()), "old.json", lines(ENGLISH), None)


def test_merges_equal_a_recount_after_every_merge():
    draw = random.Random(0)
    words = Counter(tuple(draw.choices("abc", k=draw.randint(1, 9))) for _ in range(200))
    found = list(islice(learn_merges(words, lambda pair: f"({pair[0]}{pair[1]})"), 60))
    texts = Counter({" " + "  ".join(word) + " ": count for word, count in words.items()})
    assert len(found) == 60
    for merge in found:
        counts = Counter()
        for text, count in texts.items():
            for pair in pairwise(text.split()):
                counts[pair] += count
        assert (-merge.uses, merge.pair) == min((-count, pair) for pair, count in counts.items())
        texts = {text.replace(" {}  {} ".format(*merge.pair), f" {merge.piece} "): n for text, n in texts.items()}


def test_fit(lines):
    tokenizer = TOKENIZERS["voice_bpe"]().open(voice_tokenizer().to_str().encode(), "")
    last = measure_fit(tokenizer, lines(["the the", "", "a£b"]))[-1]
    assert last == "On 2 lines: 0.600 tokens per character, unknown rate 10.000% (1 of 10 characters)."
