"""Telling a clip that is listed twice from two clips with one name."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.manifests.batches import STATED_ID
from ttsray.manifests.finding.locator import Locator
from ttsray.manifests.names import folded

_BATCH_ROWS = 8192


def drop_overlap(parts: Sequence[pa.Table], locator: Locator, loose: Sequence[bool]) -> list[pa.Table]:
    """Of the listings in one folder, leave each clip in the first that has it.

    ``loose`` audio files are also left out where an earlier manifest cuts clips from them.
    """
    keys = [_clip_keys(part, locator) for part in parts]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    joined = np.concatenate(keys)
    wanted = np.split((owners[_firsts(joined)] == owners) | (joined == 0), np.cumsum([len(k) for k in keys])[:-1])
    for index in (index for index in range(1, len(parts)) if loose[index]):
        files = [_clip_keys(part, locator, spans=False) for part in parts[: index + 1]]
        wanted[index] &= ~np.isin(files[-1], np.concatenate(files[:-1]))
    return [part if mask.all() else part.filter(mask) for part, mask in zip(parts, wanted, strict=True)]


def settle_ids(rows: pa.Table, locator: Locator, several: bool) -> pa.Table:
    """Make the usable rows' ids unique. The first row keeps its id; a later one is a repeat or gets a suffix.

    ``several`` sources may each make their own id for a clip that they share, so then every row's audio is compared.
    """
    ids = pc.if_else(rows["reason"].is_null(), rows["id"], None).combine_chunks().dictionary_encode()
    codes = ids.indices.fill_null(len(ids.dictionary)).to_numpy()
    mask = (several | (np.bincount(codes)[codes] > 1)) & (codes < len(ids.dictionary))
    del ids
    if not mask.any():
        return rows
    places = np.flatnonzero(mask)
    codes, clips, own = codes[mask], _clip_keys(rows, locator, mask=mask), np.arange(len(places))
    sources = pc.index_in(rows["source"], pc.unique(rows["source"])).to_numpy()[mask]
    stated = rows[STATED_ID].to_numpy()[mask]
    original = np.minimum(_firsts(codes, clips), np.where(stated, _firsts(codes, sources, stated), own))
    same_clip = _firsts(clips)
    original = np.minimum(original, np.where(stated & stated[same_clip], own, same_clip))
    repeat = original < own
    namesake = ~repeat & (_firsts(codes, repeat) < own)

    def put(table: pa.Table, name: str, chosen: np.ndarray, values: pa.Array | pa.Scalar) -> pa.Table:
        column = pc.replace_with_mask(table[name].combine_chunks(), _marked(len(table), places[chosen]), values)
        return table.set_column(table.schema.get_field_index(name), name, column)

    originals, order = np.unique(places[original[repeat]], return_inverse=True)
    first = rows.select(["source", "line"]).filter(_marked(len(rows), originals)).take(order)
    line = pc.binary_join_element_wise(", line ", first["line"].cast(pa.string()), "").fill_null("")
    detail = pc.binary_join_element_wise("first listed in ", first["source"], line, "").combine_chunks()
    if repeat.any():
        rows = put(put(rows, "reason", repeat, pa.scalar("duplicate_id")), "detail", repeat, detail)
    if not namesake.any():
        return rows
    suffixes = pa.array((f"{key:016x}"[:8] for key in clips[namesake]), pa.string())
    names = rows["id"].filter(_marked(len(rows), places[namesake]))
    renamed = pc.binary_join_element_wise(names, suffixes, "~").combine_chunks()
    return settle_ids(put(rows, "id", namesake, renamed), locator, several=False)  # a new id may be taken too


def _marked(length: int, places: np.ndarray) -> pa.Array:
    mask = np.zeros(length, bool)
    mask[places] = True
    return pa.array(mask)


def _firsts(*keys: np.ndarray) -> np.ndarray:
    """For each row, the index of the first row with the same keys."""
    order = np.lexsort(keys)
    starts = np.ones(len(order), bool)
    starts[1:] = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    firsts = np.empty(len(order), np.int64)
    firsts[order] = order[starts][np.cumsum(starts) - 1]
    return firsts


def _clip_keys(rows: pa.Table, locator: Locator, spans: bool = True, mask: np.ndarray | None = None) -> np.ndarray:
    """A hash of where each row's audio is expected; 0 for a row that names none."""

    def key(source: str, audio: str | None, member: str | None, start_s: float | None, *rest: object) -> int:
        if not audio:
            return 0
        file = locator.likeliest(source, audio, bool(member))
        return xxhash.xxh3_64_intdigest(repr((file, member, start_s or 0.0, rest) if spans else folded(file)).encode())

    refs, keys = rows.select(["source", *AUDIO_REF_COLUMNS]), [np.empty(0, np.uint64)]
    for start in range(0, len(refs), _BATCH_ROWS):
        batch = refs.slice(start, _BATCH_ROWS)
        batch = batch if mask is None else batch.filter(mask[start : start + _BATCH_ROWS])
        keys.append(np.fromiter(map(key, *(column.to_pylist() for column in batch.columns)), np.uint64))
    return np.concatenate(keys)
