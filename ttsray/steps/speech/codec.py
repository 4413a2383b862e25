"""A step whose codes can be turned back into sound."""

import contextlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFile
from ttsray.steps.step import Audio, Files, Step

CODES = "speech_codes"
RATE = 24_000

Decode = Callable[[np.ndarray], np.ndarray]


class Codec(Step):
    """Its first output holds the codes, as ``[codebooks, frames]``."""

    not_fingerprinted = ("model",)

    @property
    def title(self) -> str:
        raise NotImplementedError

    def inputs(self) -> list[Audio]:
        return [Audio(RATE)]

    def check_decoder(self, files: Files) -> None:
        """Raise ``UsageError`` if ``load_decoder`` cannot work, without torch."""
        raise NotImplementedError

    def load_decoder(self, files: Files) -> Decode:
        """The result maps one row's codes to mono float32 at ``RATE``, on the CPU."""
        raise NotImplementedError


def remembered(files: Files) -> Files:
    """Note where these files lie on this machine. A dataset records only their references and hashes."""
    for file in files.values():
        place = str(file.path()).encode(errors="surrogateescape")
        storage.write_bytes(str(_note(file.sha256)), place, durable=False)
    return files


def recall(reference: str, sha256: str) -> ModelFile | None:
    """A file with this content that is on this machine already. Nothing is downloaded."""
    note = _note(sha256)
    noted = [note.read_text("utf-8", "surrogateescape")] if note.is_file() else []
    for place in (*noted, reference):
        if Path(place).is_file():
            with contextlib.suppress(UsageError):  # it has changed
                checked = ModelFile(reference, place, sha256).path()
                return ModelFile(reference, str(checked), sha256)
    return None


def _note(sha256: str) -> Path:
    return storage.cache_folder() / "places" / sha256
