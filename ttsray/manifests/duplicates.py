"""Telling a clip that is listed twice from two clips with one name."""

import functools
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.scratch import Parts, Scratch, table_of
from ttsray.core.tables import with_columns
from ttsray.core.tasks import Tasks
from ttsray.manifests.batches import STATED_ID
from ttsray.manifests.blocks import (
    ADDRESS,
    LISTING,
    VERDICTS,
    Block,
    Blocks,
    answer,
    codes,
    firsts,
    per_partition,
    receivers,
    send,
    send_keys,
)
from ttsray.manifests.finding.locator import Locator
from ttsray.manifests.names import folded
from ttsray.manifests.sources import Group

_REFS = ("source", *AUDIO_REF_COLUMNS)
_CLAIMS = pa.schema({ADDRESS: pa.int64(), LISTING: pa.int32(), "key": pa.uint64(), "yields": pa.bool_()})
_IDS = pa.schema({ADDRESS: pa.int64(), "id": pa.string()})
_CLIPS = pa.schema(
    [*_IDS, (STATED_ID, pa.bool_()), ("source", pa.int32()), ("line", pa.int64()), ("clip", pa.uint64())]
)
_PLACE = (ADDRESS, "source", "line")
_WITH_TWINS = pa.schema([*_CLIPS, *(_CLIPS.field(name).with_name(f"twin{name}") for name in _PLACE)])


def drop_overlap(tasks: Tasks, store: Blocks, blocks: list[Block], groups: Sequence[Group]) -> Counter[tuple[int, int]]:
    """Of the listings in one folder, leave each clip in the first that has it. Returns how many rows went, by block
    and listing.

    Loose audio files are also left out where an earlier manifest cuts clips from them.
    """
    sizes = [len(group.listings) for group in groups]
    group_of = np.repeat([at if size > 1 else -1 for at, size in enumerate(sizes)], sizes)
    loose = np.array([each.found_on_disk and at > 0 for group in groups for at, each in enumerate(group.listings)])
    blocks = [block for block in blocks if any(group_of[share.listing] >= 0 for share in block.shares)]
    claims = functools.partial(_claims, store, group_of, loose)
    sent = send_keys(tasks, blocks, claims, "key", tasks.partitions(sum(block.rows for block in blocks)))
    dropped: Counter[tuple[int, int]] = Counter()
    for marks, counts in per_partition(tasks, sent, _CLAIMS, functools.partial(_yielding, tasks.scratch, group_of)):
        store.dropped.append(marks)
        dropped.update(counts)
    return dropped


def _claims(store: Blocks, group_of: np.ndarray, loose: np.ndarray, block: Block) -> pa.Table:
    """Each row claims its clip and, in a folder with loose audio, its file. A loose row yields by its file."""
    rows = store.load(block, _REFS)
    names_audio = pc.not_equal(rows["audio"].fill_null(""), "").to_numpy()
    rows = rows.filter(names_audio & (group_of[rows[LISTING].to_numpy()] >= 0))
    listings, files = rows[LISTING].to_numpy(), _files(rows, block.locator)
    by_clip = pa.table([rows[ADDRESS], listings, _clip_keys(rows, files), ~loose[listings]], schema=_CLAIMS)
    if not (wanted := np.isin(group_of[listings], group_of[loose])).any():
        return by_clip
    keys = np.fromiter((xxhash.xxh3_64_intdigest(repr(folded(file)).encode()) for file in files), np.uint64)
    by_file = pa.table([rows[ADDRESS], listings, keys, loose[listings]], schema=_CLAIMS).filter(wanted)
    return pa.concat_tables([by_clip, by_file])


def _yielding(scratch: Scratch, group_of: np.ndarray, claims: pa.Table) -> tuple[Parts, Counter[tuple[int, int]]]:
    listings = claims[LISTING].to_numpy()
    owners = listings[firsts(claims["key"].to_numpy(), group_of[listings])]
    rows = claims.filter((owners != listings) & claims["yields"].to_numpy())
    counts = Counter(zip(table_of(rows[ADDRESS].to_numpy()).tolist(), rows[LISTING].to_pylist(), strict=True))
    return answer(scratch, rows.select([ADDRESS])), counts


def settle_ids(tasks: Tasks, store: Blocks, blocks: list[Block], sources: Sequence[str]) -> None:
    """Make the usable rows' ids unique. The first row keeps its id; a later one is a repeat or gets a suffix.

    Several sources may each make their own id for a clip that they share, so then every row's audio is compared.
    """
    scratch, partitions = tasks.scratch, tasks.partitions(sum(block.rows for block in blocks))
    names, compare_all = pa.array(dict.fromkeys(sources), pa.string()), len(sources) > 1
    while True:
        marks, wanted = None, blocks
        if not compare_all:
            sent = send_keys(tasks, blocks, functools.partial(_ids, store), "id", partitions)
            marks = per_partition(tasks, sent, _IDS, functools.partial(_sharing_an_id, scratch))
            wanted = [blocks[number] for number in receivers(marks)]
        sent = send_keys(tasks, wanted, functools.partial(_clips, store, names, marks), "clip", partitions)
        scratch.drop(marks or ())
        sent = per_partition(tasks, sent, _CLIPS, functools.partial(_with_twins, scratch, partitions))
        judged = per_partition(tasks, sent, _WITH_TWINS, functools.partial(_judge, scratch, names))
        store.verdicts.append([verdicts for verdicts, _ in judged])
        if not any(renamed for _, renamed in judged):
            return
        compare_all = False  # a new id may be taken too


def _ids(store: Blocks, block: Block) -> pa.Table:
    rows = store.load(block, ["id", "reason"])
    return rows.select(_IDS.names).filter(rows["reason"].is_null())


def _sharing_an_id(scratch: Scratch, rows: pa.Table) -> Parts:
    ids = codes(rows["id"])
    return answer(scratch, rows.select([ADDRESS]).filter(np.bincount(ids)[ids] > 1))


def _clips(store: Blocks, sources: pa.Array, marks: list[Parts] | None, block: Block) -> pa.Table:
    rows = store.load(block, ["id", "reason", "line", STATED_ID, *_REFS])
    rows = rows.filter(rows["reason"].is_null() if marks is None else store.marked(marks, block, rows))
    clips = pa.array(_clip_keys(rows, _files(rows, block.locator)))
    return with_columns(rows, source=pc.index_in(rows["source"], sources), clip=clips).select(_CLIPS.names)


def _with_twins(scratch: Scratch, partitions: int, rows: pa.Table) -> Parts:
    """A row's twin is the first with its audio, or itself. Two rows that both state an id are no twins."""
    stated, first = rows[STATED_ID].to_numpy(), firsts(rows["clip"].to_numpy())
    twins = np.where(stated & stated[first], np.arange(len(rows)), first)
    return send(scratch, with_columns(rows, **{f"twin{n}": rows[n].take(twins) for n in _PLACE}), "id", partitions)


def _judge(scratch: Scratch, sources: pa.Array, rows: pa.Table) -> tuple[Parts, bool]:
    """The verdicts, and whether any is a new id."""
    rows = rows.sort_by(ADDRESS)
    ids, own = codes(rows["id"]), np.arange(len(rows))
    places, twins, clips, stated = (rows[name].to_numpy() for name in (ADDRESS, f"twin{ADDRESS}", "clip", STATED_ID))
    original = np.minimum(firsts(ids, clips), np.where(stated, firsts(ids, rows["source"].to_numpy(), stated), own))
    repeat = np.minimum(places[original], twins) < places
    namesake = ~repeat & (firsts(ids, repeat) < own)

    by_twin = (twins < places[original])[repeat]
    source, line = (
        pc.if_else(by_twin, rows[f"twin{name}"].filter(repeat), rows[name].take(original[repeat]))
        for name in ("source", "line")
    )
    line = pc.binary_join_element_wise(", line ", line.cast(pa.string()), "").fill_null("")
    detail = pc.binary_join_element_wise("first listed in ", sources.take(source), line, "")
    repeats = pa.table({ADDRESS: places[repeat], "reason": pa.repeat("duplicate_id", len(detail)), "detail": detail})
    suffixes = pa.array((f"{key:016x}"[:8] for key in clips[namesake]), pa.string())
    renamed = pc.binary_join_element_wise(rows["id"].filter(namesake), suffixes, "~")
    verdicts = [VERDICTS.empty_table(), repeats, pa.table({ADDRESS: places[namesake], "id": renamed})]
    return answer(scratch, pa.concat_tables(verdicts, promote_options="default")), bool(namesake.any())


def _files(rows: pa.Table, locator: Locator) -> list[str]:
    return list(map(locator.likeliest, *(rows[name].to_pylist() for name in ("source", "audio", "audio_member"))))


def _clip_keys(rows: pa.Table, files: list[str]) -> np.ndarray:
    """A hash of where each row's audio is expected. Stored ids hold its first digits."""

    def key(file: str, member: str | None, start_s: float | None, *rest: object) -> int:
        return xxhash.xxh3_64_intdigest(repr((file, member, start_s or 0.0, rest)).encode())

    return np.fromiter(map(key, files, *(rows[name].to_pylist() for name in AUDIO_REF_COLUMNS[1:])), np.uint64)
