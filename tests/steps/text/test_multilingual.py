"""Chatterbox Multilingual's text against its own code. Both sides get the same made-up helper packages."""

import importlib.machinery
import json
import logging
import random
import re
import string
import sys
import types
import unicodedata
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.answers.upstream import PerFileLoop
from tests.speech_models import SAMPLE
from tests.targets.clip_corpus import export, prepared
from tests.text_files import chatterbox_source, saved
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.recipes.load import load_recipe
from ttsray.steps.text import spelling
from ttsray.store.dataset import open_dataset
from ttsray.text.stored import dataset_encoder

TEXTS = {
    "en": "the Kettle’s on... isn't it",
    "fr": "Déjà vu ; où êtes-vous ?",
    "de": "ßo: Grüße aus Köln",
    "tr": "İstanbul'da ılık",
    "zh": "你好，日曰明天 OK。",
    "ja": "橋へ行きます、カタカナがパン",
    "ko": " 안녕하세요 값 ",
    "he": "שלום עולם",
    "ru": "Привет, ёжик мой！",
    "hi": "नमस्ते दुनिया",
}
CANGJIE = ["日\ta\tmore", "曰\ta", "明\tab", "你\tonf", "好\tx", "好\ta", "日\ta", "，\tzxab", "天\tmk"]
READINGS = {"橋": "はし", "行": "ぎょう", "カ": "か"}
HELPERS = {
    "spacy_pkuseg": {"pkuseg": lambda: types.SimpleNamespace(cut=lambda text: re.findall(r"\S\S?", text))},
    "pykakasi": {
        "kakasi": lambda: types.SimpleNamespace(
            convert=lambda text: [{"orig": char, "hira": READINGS.get(char, char)} for char in text]
        )
    },
    "dicta_onnx": {"Dicta": lambda: types.SimpleNamespace(add_diacritics=lambda text: text.replace("ש", "שָ"))},
    "russian_text_stresser": {},
    "russian_text_stresser.text_stresser": {
        "RussianTextStresser": lambda: types.SimpleNamespace(stress_text=lambda text: text.replace("е", "е\u0301"))
    },
}


@pytest.fixture
def folder(tmp_path):
    text = unicodedata.normalize("NFKD", "".join([*TEXTS.values(), *READINGS.values(), "\u05b8\u0301.,"]).lower())
    marks = [f"[{tag}]" for tag in [*TEXTS, "bg"]] + [f"[cj_{char}]" for char in string.ascii_lowercase + "0123456789."]
    special = ["[STOP]", "[UNK]", "[SPACE]", "[START]", *marks]
    tokens = [*special, *sorted({*text, *string.ascii_lowercase, "'"} - {" "})]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, [], unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens(special)
    saved(tokenizer, tmp_path / "grapheme_mtl_merged_expanded_v1.json")
    (tmp_path / "Cangjie5_TC.json").write_text(json.dumps(CANGJIE))
    return tmp_path


@pytest.fixture(autouse=True)
def _no_helpers(monkeypatch):
    spelling.helper.cache_clear()
    for name in HELPERS:
        monkeypatch.setitem(sys.modules, name, None)


def install(helpers):
    for name, members in helpers.items():
        sys.modules[name] = module = types.ModuleType(name)
        vars(module).update(members, __spec__=importlib.machinery.ModuleSpec(name, None))


def upstream(folder):
    names = ["MTLTokenizer", "ChineseCangjieConverter", "is_kanji", "is_katakana", "hiragana_normalize"]
    names += ["korean_normalize", "add_hebrew_diacritics", "add_russian_stress"]
    scope = {"Tokenizer": Tokenizer, "Path": Path, "json": json, "logger": logging.getLogger(__name__)}
    scope |= {"category": unicodedata.category, "normalize": unicodedata.normalize}
    scope["hf_hub_download"] = lambda filename, **_: folder / filename
    made = chatterbox_source("models/tokenizers/tokenizer.py", *names, **scope)
    tokenizer = made(str(folder / "grapheme_mtl_merged_expanded_v1.json"))
    punc_norm = chatterbox_source("mtl_tts.py", "punc_norm")
    return lambda text, language: tokenizer.encode(punc_norm(text), language)


def ours(folder, rows, *settings):
    step = load_recipe("chatterbox-multilingual", settings).sections["text"].part
    batch = {"text": [text for text, _ in rows], "language": [language for _, language in rows]}
    made = step.load(step.find_files(ModelFinder(folder)), "cpu")(batch)["text_tokens"]
    return [getattr(ids, "reason", None) or ids.tolist() for ids in made]


@pytest.mark.parametrize("with_helpers", [True, False])
def test_ids_equal_chatterboxs(folder, with_helpers):
    install(HELPERS if with_helpers else {})
    rng, letters = random.Random(0), "".join(TEXTS.values())
    rows = [(text, tag) for tag, text in TEXTS.items()]
    rows += [("".join(rng.choices(letters, k=12)), rng.choice(list(TEXTS))) for _ in range(300)]
    expected = upstream(folder)
    settings = [] if with_helpers else ["text.without_helper=zh, JA,he,Russian"]
    assert ours(folder, rows, *settings) == [expected(*row) for row in rows]


@pytest.mark.parametrize(
    ("tag", "package"), [("zh", "spacy_pkuseg"), ("ja", "pykakasi"), ("he", "dicta_onnx"), ("ru", "russian_text_str")]
)
def test_a_missing_helper_is_refused_by_name_because_it_changes_the_ids(folder, tag, package):
    message = f"{package}.*not installed.*without_helper={tag}"
    with pytest.raises(UsageError, match=message):
        ours(folder, [(TEXTS[tag], tag)])
    with pytest.raises(UsageError, match=message):
        ours(folder, [], f"text.language={tag}")
    without = upstream(folder)(TEXTS[tag], tag)
    install(HELPERS)
    assert ours(folder, [(TEXTS[tag], tag)]) != [without]


def test_a_helper_that_does_not_start_is_refused(folder):
    install({"dicta_onnx": {"Dicta": lambda model_path: None}})
    with pytest.raises(UsageError, match=r"dicta_onnx, which does not start.*model_path"):
        ours(folder, [(TEXTS["he"], "he")])


def test_labels(folder):
    french, bulgarian = (upstream(folder)("Oui.", tag) for tag in ("fr", "bg"))
    rows = [("Oui.", label) for label in ("FR", "fr-CA", "French", " fra", "bg", "Klingon", "cy", None, " ")]
    assert ours(folder, rows) == [*[french] * 4, bulgarian, *["unknown_language"] * 2, *["no_language"] * 2]
    assert ours(folder, rows[4:], "text.language=fr") == [bulgarian, *["unknown_language"] * 2, french, french]
    with pytest.raises(UsageError, match=r"text\.language cannot be 'cy'.*ar da de"):
        ours(folder, [], "text.language=cy")


@pytest.mark.parametrize("table", ["", "[1]", '["no tab"]', "3"])
def test_a_damaged_table_is_refused(folder, table):
    (folder / "Cangjie5_TC.json").write_text(table)
    with pytest.raises(UsageError, match="is no JSON list of a character"):
        ours(folder, [])


def test_the_recipe_gives_the_kits_files_and_follows_the_labels(folder, small_chatterbox_models):
    for name in ("ve", "s3gen"):
        torch.save(load_file(small_chatterbox_models / f"{name}.safetensors"), folder / f"{name}.pt")
    labels = {"fr": "French", "ja": "ja", "de": None}
    rows = [
        {"id": tag, "text": TEXTS[tag], "language": label, "path": str(SAMPLE / f"audio/{voice}_1.flac")}
        for (tag, label), voice in zip(labels.items(), ("lj", "john", "cori"), strict=True)
    ]

    def prepare(*settings):
        return prepared(folder, rows, recipe="chatterbox-multilingual", models=folder, settings=settings)

    with pytest.raises(UsageError, match="pykakasi"):
        prepare()
    install(HELPERS)
    assert open_dataset(prepare()).info.counts.rejected_by_reason == {"no_language": 1}
    prepare("text.language=de")
    rows[0]["language"] = "en"
    data = prepare("text.language=de")
    export(data, "chatterbox", folder / "kit")
    loop, encode = PerFileLoop(small_chatterbox_models), upstream(folder)
    for row, tag in zip(rows, ("en", "ja", "de"), strict=True):
        found, expected = torch.load(folder / f"kit/{row['id']}.pt", weights_only=True), loop.encode(row["path"], "a")
        expected["text_tokens"] = torch.tensor(encode(row["text"], tag), dtype=torch.int32)
        torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)
        assert dataset_encoder(data)(row["text"], language=tag) == encode(row["text"], tag)
