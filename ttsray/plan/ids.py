"""Rows that share a name keep the ids that they were published with, whichever of them come and go."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.database import Database
from ttsray.core.rows import AUDIO_REF_COLUMNS, PASSING
from ttsray.core.scratch import Scratch
from ttsray.core.tables import Cells, spread_over, with_columns, with_null_columns
from ttsray.core.tasks import Tasks
from ttsray.plan.clips import with_block_and_row
from ttsray.plan.stamps import stamp
from ttsray.store.corrections.bindings import Target
from ttsray.store.corrections.published import read_published
from ttsray.store.dataset import DatasetInfo

LACKS_TEXT = "_lacks_text"
"""Why a row has no text, where it is looked at all the same, since a correction may give it one."""

_SUFFIX = "(~[0-9a-f]{8})+$"
_PLACE = pa.schema(
    dict.fromkeys(["id", "name", "audio", "audio_member", "source"], pa.string())
    | {"channel": pa.int32(), "start_s": pa.float64()}
)
_LISTED = pa.schema([*_PLACE, ("block", pa.int32()), ("row", pa.int32()), ("lacks_text", pa.bool_())])
_KEYS = (
    ("audio", "audio_member", "channel", "start_s"),
    ("audio", "audio_member", "channel"),
    ("audio", "audio_member"),
    # The corpus may have moved.
    ("nullif(regexp_extract(audio, '(/[^/]*){3}$'), '')", "audio_member"),
    ("nullif(regexp_extract(audio, '(/[^/]*){2}$'), '')", "audio_member"),
    # Of a rejected clip, no more is stored.
    ("source",),
)
"""Ways to know a row again, the surest first. None holds where its first part is null."""
_WITHOUT_OWN_ID = ("duplicate_id", "malformed_row", "empty_text")


def has_namesakes(rows: pa.Table) -> bool:
    """Whether any of these rows may share its name."""
    suffixed = pc.match_substring_regex(rows["id"].filter(pc.match_substring(rows["id"], "~")), _SUFFIX)
    return bool(pc.any(suffixed).as_py()) or pc.count(_lacks_text(rows)).as_py() > 0


def with_suffix(rows: pa.Table) -> Cells:
    """Ids that no other row has, from the rows' names and the places of their audio."""
    digits = pc.utf8_slice_codeunits(stamp(rows, ["id", *AUDIO_REF_COLUMNS]), 0, 8)
    return pc.binary_join_element_wise(_names(rows["id"]), digits, "~")


def keep_ids(
    blocks: list[str], out: str, info: DatasetInfo | None, targets: Sequence[Target], tasks: Tasks
) -> tuple[list[str], bool]:
    """Takes blocks of located rows, and the sounds that corrections name. Also says whether any id has a suffix."""
    known = {(target.recording, target.audio, target.audio_member, target.source) for target in targets}
    columns = ["id", "audio", "audio_member", "source"]
    corrected = pa.Table.from_struct_array(pa.array(known, pa.struct(map(_PLACE.field, columns))))
    changes, any_suffix = tasks.compare(functools.partial(_settle, tasks.scratch, blocks, out, info, corrected))
    work = [(blocks[number], table) for number, table in changes.items()]
    renamed = dict(zip(changes, tasks.map(functools.partial(_renamed, tasks.scratch), work), strict=True))
    tasks.scratch.drop(name for pair in work for name in pair)
    return [renamed.get(number, block) for number, block in enumerate(blocks)], any_suffix


def _settle(
    scratch: Scratch, blocks: list[str], out: str, info: DatasetInfo | None, corrected: pa.Table, database: Database
) -> tuple[dict[int, str], bool]:
    """By block, a table of ``row`` and its ``new_id``, which is null where the row needs a new suffix.

    A row's ``name`` is its id without any suffix. ``claims`` are the ids that are published or corrected, each with
    the place of its audio. Rows of a ``shared`` name move from ``others`` to ``kept`` as their claims are found.
    """
    database.load("listed", _LISTED, _listed(scratch, blocks))
    database.load("claims", _PLACE, map(_as_place, itertools.chain(_published(out, info), [corrected])))
    database.create("shared", "SELECT name FROM listed GROUP BY name HAVING count(*) > 1 OR bool_or(id <> name)")
    database.create("shared", "FROM shared UNION SELECT name FROM claims WHERE id <> name")
    if not database.create("others", "FROM listed SEMI JOIN shared USING (name)"):
        return {}, False
    database.create("claims", "SELECT DISTINCT * FROM claims SEMI JOIN shared USING (name)")
    database.create("kept", "SELECT block, row, name, id, id AS new_id FROM others LIMIT 0")
    for key in _KEYS:
        _match_claims(database, key)

    # Of the rows that nobody knows, the first takes a bare name that is free. One without a text comes last.
    database.create("taken", "SELECT new_id AS id, true AS is_taken FROM kept")
    database.create("others", "FROM others LEFT JOIN taken USING (id)")
    database.create(
        "settled",
        """FROM kept UNION ALL SELECT block, row, name, id,
               CASE WHEN is_taken IS NULL AND row_number() OVER (PARTITION BY id ORDER BY lacks_text, block, row) = 1
               THEN id END
           FROM others""",
    )
    any_suffix = database.value("SELECT count(*) FROM settled WHERE new_id IS DISTINCT FROM name") > 0
    changed = "SELECT block, row, new_id FROM settled WHERE new_id IS DISTINCT FROM id ORDER BY block"
    return {block: scratch.put(rows) for block, rows in database.groups("block", changed)}, any_suffix


def _match_claims(database: Database, key: Sequence[str]) -> None:
    """Move from ``others`` to ``kept`` the rows that share this key with one published id, and with no other row."""
    for table, counted in (("others", "*"), ("claims", "DISTINCT id")):
        database.create(
            f"sole_{table}",
            f"""SELECT *, hash({", ".join(key)}) AS key FROM {table} WHERE {key[0]} IS NOT NULL
                QUALIFY count({counted}) OVER (PARTITION BY name, key) = 1""",
        )
    matched = database.create(
        "matched",
        """SELECT DISTINCT ON (new_id) block, row, name, sole_others.id, sole_claims.id AS new_id
           FROM sole_others JOIN sole_claims USING (name, key) ORDER BY new_id, block, row""",
    )
    if matched:
        database.create("kept", "FROM kept UNION ALL FROM matched")
        database.create("others", "FROM others ANTI JOIN matched USING (block, row)")
        database.create("claims", "FROM claims ANTI JOIN matched ON claims.id = new_id")


def _listed(scratch: Scratch, blocks: list[str]) -> Iterator[pa.Table]:
    """The rows that were looked for. The others are rejected whatever their ids."""
    for number, name in enumerate(blocks):
        rows = with_block_and_row(scratch.get(name), number)
        rows = with_columns(rows, name=_names(rows["id"]), lacks_text=_lacks_text(rows).is_valid())
        was_looked_for = pc.or_(rows["file_stamp"].is_valid(), pc.is_in(rows["reason"], pa.array(PASSING)))
        yield rows.filter(was_looked_for)


def _published(out: str, info: DatasetInfo | None) -> Iterator[pa.Table]:
    files = [*info.shards, info.rejected] if info else []
    for file in files:
        rows = read_published(out, file, [*_PLACE.names[2:], "reason"])
        rows = rows.filter(pc.invert(pc.is_in(rows["reason"], pa.array(_WITHOUT_OWN_ID))))
        is_whole = pc.equal(rows["id"], rows["recording"])
        yield with_columns(rows, id=rows["recording"], start_s=pc.if_else(is_whole, rows["start_s"], None))


def _as_place(rows: pa.Table) -> pa.Table:
    return with_columns(with_null_columns(rows, _PLACE), name=_names(rows["id"]))


def _renamed(scratch: Scratch, work: tuple[str, str]) -> str:
    rows, changes = map(scratch.get, work)
    changes = spread_over(changes, changes["row"], len(rows))
    new_ids = pc.coalesce(changes["new_id"].cast(pa.string()), with_suffix(rows))
    return scratch.put(with_columns(rows, id=pc.if_else(changes["row"].is_valid(), new_ids, rows["id"])))


def _lacks_text(rows: pa.Table) -> Cells:
    return rows[LACKS_TEXT] if LACKS_TEXT in rows.column_names else pa.nulls(len(rows), pa.string())


def _names(ids: Cells) -> Cells:
    return pc.replace_substring_regex(ids, _SUFFIX, "")
