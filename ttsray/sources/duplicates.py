"""Telling a clip that is listed twice from two clips with one name."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from ttsray.core.database import Database
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.scratch import Scratch
from ttsray.sources.blocks import LISTING, ROW_KEY, SourceBlock, are_in, likeliest_files, save_by_block
from ttsray.sources.names import folded
from ttsray.sources.row_tables import STATED_ID

_REFS = ("source", *AUDIO_REF_COLUMNS)
_CLAIMS = pa.schema(
    [*ROW_KEY, ("folder", pa.int32()), ("listing", pa.int32()), ("key", pa.uint64()), ("can_drop", pa.bool_())]
)
_IDS = pa.schema([*ROW_KEY, ("id", pa.string())])
_CLIPS = pa.schema([*_IDS, ("stated", pa.bool_()), ("source", pa.int32()), ("line", pa.int64()), ("clip", pa.uint64())])


def drop_overlap(
    database: Database, scratch: Scratch, blocks: list[SourceBlock], folder_of: np.ndarray, is_loose: np.ndarray
) -> None:
    """Of the listings in one folder, leave each clip in the first that has it.

    Loose audio files are also left out where an earlier manifest cuts clips from them. For each listing, the arrays
    give its folder's number, or -1 if it is alone there, and whether it lists loose files after a manifest.
    """
    compared = [block for block in blocks if any(folder_of[share.listing] >= 0 for share in block.shares)]
    if not compared:
        return
    claims = (table for block in compared for table in _claims(scratch, block, folder_of, is_loose))
    database.load("claims", _CLAIMS, claims)
    database.create(
        "owners",
        """SELECT folder, key, min(listing) AS owner FROM claims
        GROUP BY folder, key HAVING min(listing) < max(listing)""",
    )
    database.create(
        "dropped",
        "SELECT block, ordinal, listing FROM claims JOIN owners USING (folder, key) WHERE can_drop AND listing > owner",
    )
    for number, name in save_by_block(database, scratch, "SELECT block, ordinal FROM dropped").items():
        blocks[number].dropped = name
    shares = {(block.number, share.listing): share for block in compared for share in block.shares}
    for number, listing, count in database.rows("SELECT block, listing, count(*) FROM dropped GROUP BY block, listing"):
        shares[number, listing].dropped = count


def _claims(scratch: Scratch, block: SourceBlock, folder_of: np.ndarray, is_loose: np.ndarray) -> Iterator[pa.Table]:
    """Each row claims its clip and, in a folder with loose audio, its file. A loose row is dropped by its file."""
    rows = block.load(scratch, _REFS)
    names_audio = pc.not_equal(rows["audio"].fill_null(""), "").to_numpy()
    rows = rows.filter(names_audio & (folder_of[rows[LISTING].to_numpy()] >= 0))
    listings = rows[LISTING].to_numpy()
    folders, files = folder_of[listings], likeliest_files(block, rows)
    clip_keys = _clip_keys(rows, files)
    yield block.keyed(rows, folder=folders, listing=listings, key=clip_keys, can_drop=~is_loose[listings])

    beside_loose = np.isin(folders, folder_of[is_loose])
    if beside_loose.any():
        file_keys = np.fromiter(map(_file_key, files), np.uint64)
        by_file = block.keyed(rows, folder=folders, listing=listings, key=file_keys, can_drop=is_loose[listings])
        yield by_file.filter(beside_loose)


def settle_ids(database: Database, scratch: Scratch, blocks: list[SourceBlock], sources: Sequence[str]) -> None:
    """Make the usable rows' ids unique. The first row keeps its id; a later one is a repeat or gets a suffix.

    Several sources may each make their own id for a clip that they share, so then every row's audio is compared.
    """
    names = pa.array(dict.fromkeys(sources), pa.string())
    compare_all = len(sources) > 1
    while True:
        rows = _usable_rows(scratch, blocks) if compare_all else _rows_sharing_an_id(database, scratch, blocks)
        if rows is None:
            return
        database.load("clips", _CLIPS, (_clips(block, own, names) for block, own in rows))
        _find_repeats(database, names)
        renamed = _find_namesakes(database)
        for number, name in save_by_block(database, scratch, "FROM rejections UNION ALL BY NAME FROM new_ids").items():
            blocks[number].changes.append(name)
        if not renamed:
            return
        compare_all = False  # a new id may be taken too


def _usable_rows(scratch: Scratch, blocks: list[SourceBlock]) -> Iterator[tuple[SourceBlock, pa.Table]]:
    for block in blocks:
        rows = block.load(scratch, ["id", "reason", "line", STATED_ID, *_REFS])
        yield block, rows.filter(rows["reason"].is_null())


def _rows_sharing_an_id(
    database: Database, scratch: Scratch, blocks: list[SourceBlock]
) -> Iterator[tuple[SourceBlock, pa.Table]] | None:
    """None if there are none. Hashing a row's audio path costs far more than this search."""

    def ids(block: SourceBlock) -> pa.Table:
        rows = block.load(scratch, ["id", "reason"])
        return block.keyed(rows, id=rows["id"]).filter(rows["reason"].is_null())

    def sharing(saved: dict[int, str]) -> Iterator[tuple[SourceBlock, pa.Table]]:
        for block, rows in _usable_rows(scratch, [blocks[number] for number in saved]):
            yield block, rows.filter(are_in(scratch.get(saved[block.number]), rows))
        scratch.drop(saved.values())

    database.load("ids", _IDS, map(ids, blocks))
    if not database.create("shared_ids", "SELECT id FROM ids GROUP BY id HAVING count(*) > 1"):
        return None
    database.create("sharing", "SELECT block, ordinal FROM ids SEMI JOIN shared_ids USING (id)")
    return sharing(save_by_block(database, scratch, "FROM sharing"))


def _clips(block: SourceBlock, rows: pa.Table, sources: pa.Array) -> pa.Table:
    return block.keyed(
        rows,
        id=rows["id"],
        stated=rows[STATED_ID],
        source=pc.index_in(rows["source"], sources),
        line=rows["line"],
        clip=_clip_keys(rows, likeliest_files(block, rows)),
    )


def _find_repeats(database: Database, sources: pa.Array) -> None:
    """Make ``rejections``. A row repeats an earlier one that has:

    - its audio, unless both state an id;
    - its audio and its id;
    - its source and its id, if both state it.
    """
    _find_later_rows(database, "same_audio", "clips", "clip")
    _find_later_rows(database, "same_audio_and_id", "clips", "id, clip")
    _find_later_rows(database, "same_stated_id", "(FROM clips WHERE stated)", "id, source")
    database.create(
        "repeats",
        """SELECT block, ordinal, min(original) AS original FROM (
            FROM same_audio WHERE NOT both_stated UNION ALL FROM same_audio_and_id UNION ALL FROM same_stated_id
        ) GROUP BY block, ordinal""",
    )
    database.create(
        "originals",
        """SELECT repeats.block, repeats.ordinal, clips.source, clips.line
        FROM repeats JOIN clips ON clips.ordinal = repeats.original""",
    )
    database.add("sources", pa.table({"source": np.arange(len(sources), dtype=np.int32), "location": sources}))
    database.create(
        "rejections",
        """SELECT block, ordinal, 'duplicate_id' AS reason,
            'first listed in ' || location || coalesce(', line ' || line, '') AS detail
        FROM originals JOIN sources USING (source)""",
    )


def _find_namesakes(database: Database) -> int:
    """Make ``new_ids``, for the rows that are no repeats and whose id is taken. Returns their number."""
    database.create("distinct_clips", "FROM clips ANTI JOIN repeats USING (ordinal)")
    _find_later_rows(database, "namesakes", "distinct_clips", "id")
    return database.create(
        "new_ids", "SELECT block, ordinal, id || '~' || printf('%08x', (clip >> 32)::BIGINT) AS id FROM namesakes"
    )


def _find_later_rows(database: Database, name: str, clips: str, keys: str) -> None:
    """Make a table of the clips that have an earlier clip's keys. ``original`` is the ordinal of the first such."""
    database.create(
        "firsts",
        f"""SELECT {keys}, min(ordinal) AS original, arg_min(stated, ordinal) AS original_stated
        FROM {clips} GROUP BY {keys} HAVING count(*) > 1""",
    )
    database.create(
        name,
        f"""SELECT block, ordinal, id, clip, original, stated AND original_stated AS both_stated
        FROM {clips} JOIN firsts USING ({keys}) WHERE ordinal > original""",
    )


def _file_key(file: str) -> int:
    return xxhash.xxh3_64_intdigest(repr(folded(file)).encode())


def _clip_keys(rows: pa.Table, files: list[str]) -> np.ndarray:
    """A hash of where each row's audio is expected. Stored ids hold its first digits."""

    def key(file: str, member: str | None, start_s: float | None, *rest: object) -> int:
        return xxhash.xxh3_64_intdigest(repr((file, member, start_s or 0.0, rest)).encode())

    return np.fromiter(map(key, files, *(rows[name].to_pylist() for name in AUDIO_REF_COLUMNS[1:])), np.uint64)
