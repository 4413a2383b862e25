"""Encode new text as a prepared dataset's text was encoded."""

import os

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.steps.text import KINDS
from ttsray.steps.text.tokenize import TextEncoder
from ttsray.store.dataset import open_dataset


def dataset_encoder(out: str | os.PathLike[str]) -> TextEncoder:
    """The dataset's cleaning steps and its own copy of the tokenizer. Call the result on a string to get ids."""
    dataset = open_dataset(out)
    settings = dataset.info.recipe.get("text")
    if not settings:
        raise UsageError(f"{dataset.location} has no text tokens: its recipe has no text part.")
    part = KINDS[settings["kind"]](**settings)
    location = dataset.locate(dataset.info.parts["text"].assets[part.asset_name])
    if not storage.stat(location):
        raise UsageError(f"{location} is missing. Run prepare to rebuild it.")
    return TextEncoder(part.clean, part.open(storage.read_bytes(location), location))
