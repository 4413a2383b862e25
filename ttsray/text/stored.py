"""Encode new text as a prepared dataset's text was encoded."""

import os

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.steps.text import TOKENIZERS
from ttsray.steps.text.tokenize import TextEncoder
from ttsray.store.dataset import open_dataset


def dataset_encoder(out: str | os.PathLike[str]) -> TextEncoder:
    """The dataset's cleaning steps and its own copy of the tokenizer. Call the result on a string to get ids."""
    dataset = open_dataset(out)
    section = dataset.info.section_of("text_tokens")
    settings = dataset.info.recipe.get(section or "") or {}
    if not section or settings["kind"] not in TOKENIZERS:
        raise UsageError(f"{dataset.location} has no text tokens from a built-in tokenizer: its recipe names none.")
    step = TOKENIZERS[settings["kind"]](**settings)
    stored = dataset.info.parts[section].assets
    assets = {name: storage.read_bytes(dataset.check(file)) for name, file in stored.items()}
    tokenizer = step.open(assets[step.asset_name], dataset.locate(stored[step.asset_name]))
    return TextEncoder(step.clean, tokenizer, step.label, step.rewriter(tokenizer, assets) if step.label else None)
