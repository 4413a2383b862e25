"""Tell a decoding task, in eight bytes a stored row, whether a model has met a clip's samples before."""

import numpy as np

from ttsray.core.database import Database
from ttsray.core.hashes import places_in
from ttsray.core.scratch import Scratch

_DIGITS = 16
_LOADED: dict[str, np.ndarray] = {}


def write_index(database: Database, scratch: Scratch) -> str:
    query = f"""SELECT DISTINCT ('0x' || left(audio_hash, {_DIGITS}))::UBIGINT AS prefix
                FROM stored WHERE has_model_values AND audio_hash IS NOT NULL"""
    database.create("prefixes", query)
    return scratch.put(database.table("FROM prefixes ORDER BY prefix"))


def may_be_known(scratch: Scratch, index: str, hashes: list[str]) -> list[bool]:
    if index not in _LOADED:
        _LOADED.clear()
        _LOADED[index] = scratch.get(index)["prefix"].to_numpy()
    prefixes = np.array([int(hash[:_DIGITS], 16) for hash in hashes], np.uint64)
    return list((places_in(prefixes, _LOADED[index]) >= 0).tolist())
