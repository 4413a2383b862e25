"""Encode new text as a prepared dataset's text was encoded."""

import os
from collections import Counter

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.steps.text import TOKENIZERS
from ttsray.steps.text.cleaning import ESPEAK
from ttsray.steps.text.tokenize import TextEncoder
from ttsray.store.dataset import StoredDataset, open_dataset
from ttsray.text.language_id import language_of


def dataset_encoder(out: str | os.PathLike[str]) -> TextEncoder:
    """The dataset's cleaning steps and its own copy of the tokenizer. Call the result on a string to get ids."""
    dataset = open_dataset(out)
    settings = dataset.info.settings_of("text_tokens")
    if settings.get("kind") not in TOKENIZERS:
        raise UsageError(f"{dataset.location} has no text tokens from a built-in tokenizer: its recipe names none.")
    step = TOKENIZERS[settings["kind"]](**settings)
    stored = dataset.info.part_of("text_tokens").assets
    assets = {name: storage.read_bytes(dataset.check(file)) for name, file in stored.items()}
    tokenizer = step.open(assets[step.asset_name], dataset.locate(stored[step.asset_name]))
    rewrite = step.rewriter(tokenizer, assets) if step.label else None
    language = _usual_language(dataset) if ESPEAK in step.clean else None
    return TextEncoder(step.clean, tokenizer, step.label, rewrite, language)


def _usual_language(dataset: StoredDataset) -> str | None:
    """That of most rows."""
    labels = Counter[str | None]()
    for table in dataset.tables(["language"]):
        labels.update({each["values"]: each["counts"] for each in table["language"].value_counts().to_pylist()})
    return labels.most_common(1)[0][0] or language_of(next(dataset.tables(["text"]))["text"].drop_null().to_pylist())
