"""Small tokenizer files, and upstream's own text code, for the tests of the text side."""

import ast
import importlib.util
import io
import string
from pathlib import Path

import pytest
import sentencepiece
from tokenizers import Tokenizer, models, pre_tokenizers

from ttsray.core.model_files import ModelFinder
from ttsray.steps import Rejection
from ttsray.steps.text import TOKENIZERS

ENGLISH = [
    "The harbour lights came on, one after another.",
    "She counted seventeen boats; none of them was hers.",
    "Is there a quicker way over the hill?",
    "We don't keep the old timetable, but the trains still run.",
    "Bring 3 jugs of water, a box of pegs and the lazy dog!",
]


def voice_tokenizer(*special):
    merges = [("t", "h"), ("th", "e"), ("n", "i"), ("a", "o")]
    tokens = ["[STOP]", "[UNK]", "[SPACE]", *"!\"'(),-.?;", *string.ascii_letters, *"12345", *map("".join, merges)]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([*tokens[:3], *special])
    return tokenizer


def sentencepiece_bytes(size=60, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(ENGLISH), model_writer=model, vocab_size=size, model_type="bpe", minloglevel=2, **options
    )
    return model.getvalue()


def saved(tokenizer, path):
    tokenizer.save(str(path))
    return str(path)


def hub_file(repo, name):
    return ModelFinder().file(f"hf://{repo}/{name}").local


def loaded(kind, model, **settings):
    settings = {"cangjie": None, "language": "en"} | settings if kind == "chatterbox_multilingual" else settings
    part = TOKENIZERS[kind](kind=kind, model=str(model), **settings)
    return part, part.find_files(ModelFinder())


def encode(kind, model, texts, **settings):
    """The ids and the lost characters of each text."""
    part, files = loaded(kind, model, **settings)
    made = part.load(files, "cpu")({"text": texts} | dict.fromkeys(["language", "speaker"], [None] * len(texts)))
    return [[] if isinstance(ids, Rejection) else ids.tolist() for ids in made["text_tokens"]], made["lost_chars"]


def chatterbox_source(file, *names, **scope):
    """Run the named definitions of one of Chatterbox's files: the package's own imports need its whole stack."""
    spec = importlib.util.find_spec("chatterbox")
    if spec is None:
        pytest.skip("chatterbox-tts is not installed")
    tree = ast.parse(Path(spec.submodule_search_locations[0], file).read_text("utf-8"))
    constants = [n for n in tree.body if isinstance(n, ast.Assign) and isinstance(n.value, ast.Constant)]
    tree.body = constants + [node for node in tree.body if getattr(node, "name", None) in names]
    exec(compile(tree, file, "exec"), scope)
    return scope[names[0]]
