import json
import pickle
import random
import shutil
import subprocess
import sys

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from tests.text_files import (
    ENGLISH,
    chatterbox_source,
    encode,
    hub_file,
    loaded,
    saved,
    sentencepiece_bytes,
    voice_tokenizer,
)
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.steps.text import TOKENIZERS

GPT2 = "openai-community/gpt2"
AWKWARD = [*ENGLISH, "wait... what; no: “yes” — £5", " café\tau lait [laugh] [STOP] <|endoftext|>", "你好 [SPACE] 😀"]


@pytest.fixture(scope="module")
def turbo_folder(tmp_path_factory):
    """GPT-2's files with stand-in tags, laid out as Turbo's repository is."""
    folder = tmp_path_factory.mktemp("turbo")
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hub_file(GPT2, name), folder / name)
    (folder / "added_tokens.json").write_text(json.dumps({"[cough]": 50258, "[laugh]": 50257}))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GPT2Tokenizer"}))
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory, turbo_folder):
    folder = tmp_path_factory.mktemp("tokenizers")
    (folder / "sp.model").write_bytes(sentencepiece_bytes())
    return {
        "chatterbox": saved(voice_tokenizer("[START]", "[laugh]"), folder / "chatterbox.json"),
        "chatterbox_multilingual": saved(voice_tokenizer("[START]", "[en]"), folder / "multilingual.json"),
        "orpheus": hub_file(GPT2, "tokenizer.json"),
        "turbo": turbo_folder,
        "tokenizers": hub_file(GPT2, "tokenizer.json"),
        "voice_bpe": saved(voice_tokenizer(), folder / "voice.json"),
        "sentencepiece": folder / "sp.model",
    }


@pytest.mark.parametrize("kind", TOKENIZERS)
def test_contract(kind, files, tmp_path):
    part, found = loaded(kind, files[kind])
    (tokens, _), facts = part.final_outputs(found), part.stored_facts(found)
    ids, lost = encode(kind, files[kind], [*AWKWARD, "", None])
    assert ids[-2:] == [[], []] and lost[-2:] == ["", ""]
    assert all(row and max(row) < tokens.vocab_size for row in ids[:-2])
    assert lost[:4] == [""] * 4
    assert encode(kind, files[kind], AWKWARD[::-1])[0] == ids[-3::-1]
    assert tokens.pt_dtype == ("int32" if kind.startswith("chatterbox") else "int64")
    assert pickle.loads(pickle.dumps(part)).tokenizer(dict(found)) is part.tokenizer(found)

    stored = tmp_path / facts["tokenizer"]
    stored.write_bytes(part.stored_assets(found)[stored.name])
    assert encode(kind, stored, AWKWARD) == (ids[:-2], lost[:-2])


@pytest.mark.parametrize("kind", TOKENIZERS)
@pytest.mark.parametrize("content", [b"", b"{}", b"[1]", b'{"model": {"type": "BPE", "voc', b"\x80\x00\xff"])
def test_damaged_file(kind, content, tmp_path):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(UsageError, match=r"bad\.json is damaged"):
        part, found = loaded(kind, tmp_path / "bad.json")
        part.final_outputs(found)


@pytest.mark.parametrize(
    ("kind", "other", "message"),
    [
        ("chatterbox", "voice_bpe", r"lacks \[START\]"),
        ("turbo", "chatterbox", "lacks <|endoftext|>"),
        ("voice_bpe", "tokenizers", r"no \[SPACE\]"),
        ("tokenizers", "sentencepiece", "text.kind=sentencepiece"),
        ("sentencepiece", "voice_bpe", "text.kind=tokenizers"),
    ],
)
def test_file_of_another_kind(kind, other, message, files):
    part, found = loaded(kind, files[other])
    with pytest.raises(UsageError, match=message):
        part.final_outputs(found)


def test_voice_bpe_says_how_to_get_a_file():
    with pytest.raises(UsageError, match=r"gpt_tts_tokenizer\.json.*train-tokenizer"):
        TOKENIZERS["voice_bpe"]().find_files(ModelFinder())


def test_chatterbox_equals_upstream(files):
    upstream = chatterbox_source("models/tokenizers/tokenizer.py", "EnTokenizer", Tokenizer=Tokenizer)
    tokenizer, clean = upstream(files["chatterbox"]), chatterbox_source("tts.py", "punc_norm")
    ids, _ = encode("chatterbox", files["chatterbox"], AWKWARD, clean="punctuation")
    assert ids == [tokenizer.encode(clean(text)) for text in AWKWARD]


def test_turbo_equals_transformers(turbo_folder, tmp_path):
    upstream = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(turbo_folder)
    clean = chatterbox_source("tts.py", "punc_norm")

    def check(folder):
        expected = [[*upstream(clean(text)).input_ids, upstream.eos_token_id] for text in AWKWARD]
        assert encode("turbo", folder, AWKWARD, clean="punctuation")[0] == expected
        part, found = loaded("turbo", folder)
        assert part.stored_facts(found)["tokenizer_len"] == len(upstream)

    check(turbo_folder)
    # The kit extends the vocabulary and saves over the folder, which leaves the old files there.
    extended = shutil.copytree(turbo_folder, tmp_path / "extended")
    upstream.add_tokens(["é", "th", "[fr]"])
    upstream.save_pretrained(extended)
    check(extended)


def test_turbo_beside_the_standard_tokenizer(turbo_folder, files, tmp_path):
    folder = shutil.copytree(turbo_folder, tmp_path / "both")
    shutil.copy(files["chatterbox"], folder / "tokenizer.json")
    part = TOKENIZERS["turbo"]()
    assert part.tokenizer(part.find_files(ModelFinder(folder))).encode("Hello[cough]").ids == [15496, 50258, 50256]


def test_gpt2_equals_the_library_and_takes_special_tokens_as_text(files):
    library = Tokenizer.from_file(files["tokenizers"])
    expected = [library.encode(text).ids for text in AWKWARD]
    assert encode("tokenizers", files["tokenizers"], AWKWARD, match_special_tokens=True)[0] == expected
    ids, lost = encode("tokenizers", files["tokenizers"], AWKWARD)
    assert [library.decode(row) for row in ids] == AWKWARD and not any(lost)


def test_voice_bpe_rules(files):
    library = Tokenizer.from_file(files["voice_bpe"])
    ids, lost = encode("voice_bpe", files["voice_bpe"], ["你  好", "{a}—`[STOP]", "a\tb 09", "#"], clean="pinyin")
    assert [" ".join(map(library.id_to_token, row)) for row in ids] == [
        "ni 3 [SPACE] [SPACE] [SPACE] [SPACE] h ao 3",
        "( a ) - ' ( S T O P )",
        "a b [SPACE] [UNK] [UNK]",
        "",
    ]
    assert lost == ["", "", "\t09", "#"]


def test_a_space_vocabulary_keeps_spaces_as_any_tokenizers_file(files):
    assert encode("tokenizers", files["voice_bpe"], ENGLISH) == encode("voice_bpe", files["voice_bpe"], ENGLISH)
    assert 0 not in encode("tokenizers", files["voice_bpe"], ["a [STOP]"])[0][0]


@pytest.mark.parametrize("kind", ["chatterbox", "tokenizers", "voice_bpe"])
def test_a_file_cannot_cut_or_pad(kind, files, tmp_path):
    tokenizer = voice_tokenizer("[START]")
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=300)
    assert encode(kind, saved(tokenizer, tmp_path / "t.json"), ENGLISH) == encode(kind, files["chatterbox"], ENGLISH)


def test_start_and_end_tokens_are_added_on_request(tmp_path):
    tokenizer = voice_tokenizer()
    tokenizer.post_processor = processors.TemplateProcessing("$A [STOP]", special_tokens=[("[STOP]", 0)])
    file, a = saved(tokenizer, tmp_path / "t.json"), tokenizer.token_to_id("a")
    assert encode("tokenizers", file, ["a"])[0] == [[a]]
    assert encode("tokenizers", file, ["a"], add_special_tokens=True)[0] == [[a, 0]]


LETTERS = {"<unk>": 0, "a": 1, "b": 2}


@pytest.mark.parametrize(
    "model",
    [
        models.BPE(LETTERS, [], unk_token="<unk>"),
        models.BPE(LETTERS, [], unk_token="<unk>", fuse_unk=True),
        models.BPE(LETTERS, []),
        models.BPE(LETTERS, [], unk_token="<absent>"),
        models.Unigram([(token, -1.0) for token in LETTERS], 0),
        models.Unigram([(token, -1.0) for token in LETTERS], None),
    ],
)
def test_lost_characters_are_those_outside_the_vocabulary(model, tmp_path):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizers.Replace("\u200b", "")
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()  # and nothing marks a word's end, so spaces are lost too
    tokenizer.add_special_tokens(["<s>"])
    draw = random.Random(0)
    texts = ["".join(draw.choices("aaabb é你😀\t\u200b", k=draw.randint(1, 12))) for _ in range(300)]
    ids, lost = encode("tokenizers", saved(tokenizer, tmp_path / "t.json"), texts)
    assert lost == [text.replace("a", "").replace("b", "") for text in texts]
    assert [[i for i in row if i] for row in ids] == [[LETTERS[c] for c in text if c in "ab"] for text in texts]


def test_wordpiece_loses_a_whole_word_and_no_space(tmp_path):
    tokenizer = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    assert encode("tokenizers", saved(tokenizer, tmp_path / "t.json"), ["aa\ta aéa"]) == ([[1, 2, 1, 0]], ["aéa"])


@pytest.mark.download
def test_sentencepiece_equals_the_library():
    file = hub_file("google-t5/t5-small", "spiece.model")
    texts = [*AWKWARD, "a\x01b\u200bc\td </s>"]
    ids, lost = encode("sentencepiece", "hf://google-t5/t5-small/spiece.model", texts, vocab_size=32000)
    assert ids == sentencepiece.SentencePieceProcessor(model_file=file).encode(texts)
    assert lost[-2:] == ["你好😀", "\x01\u200b<"]


def test_sentencepiece_size_and_pad_id(files, tmp_path):
    part, found = loaded("sentencepiece", files["sentencepiece"])
    assert part.final_outputs(found)[0].pad_id == 60
    (tmp_path / "padded").write_bytes(sentencepiece_bytes(pad_id=3))
    part, found = loaded("sentencepiece", tmp_path / "padded")
    assert part.final_outputs(found)[0].pad_id == 3
    part, found = loaded("sentencepiece", files["sentencepiece"], vocab_size=4000)
    with pytest.raises(UsageError, match=r"60 pieces.*4000"):
        part.final_outputs(found)


def test_pocket_tts_by_name(files, tmp_path):
    shutil.copy(files["sentencepiece"], tmp_path / "tokenizer.model")
    found = TOKENIZERS["sentencepiece"](model="pocket-tts").find_files(ModelFinder(tmp_path))
    assert found["tokenizer"].reference.startswith("hf://kyutai/pocket-tts-without-voice-cloning/tokenizer.model@d4fd")


def test_importing_loads_no_heavy_library():
    heavy = "{'torch', 'transformers', 'tokenizers', 'sentencepiece', 'pypinyin'}"
    code = f"import sys, ttsray.text, ttsray.steps.speech.melvq; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
