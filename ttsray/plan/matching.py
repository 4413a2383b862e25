"""Find, for each clip and section, a stored row that has its values: first by the file's stamp, then by its samples.

The queries pass these tables on:

    clips       the clips that are not rejected, with their stamps, and ``hash`` where this run has decoded one
    stored      the keys of the stored rows, with their ``rank``
    usable      the clips, and ``current``: the rank of a stored row that is right in every column
    changed     the others, with the rank of the best stored row for each section, or null
    unmatched   the stored rows whose audio file, as it was, no usable clip has
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from ttsray.core.database import Database
from ttsray.core.let_in import IS_LET_IN_SQL
from ttsray.core.scratch import Scratch
from ttsray.plan.clips import KNOWN_HASH, numbered_rows
from ttsray.plan.preference import Preference, has_column
from ttsray.plan.spec import Spec
from ttsray.plan.stored_keys import StoredKeys, key_schema
from ttsray.recipes.section import SEGMENTER


def rank_column(spec: Spec, section: str) -> str:
    return f"rank_{spec.computed_in_order.index(section)}"


def load_clips(database: Database, scratch: Scratch, spec: Spec, blocks: Sequence[str]) -> None:
    """After the verdicts have been applied."""
    stamps = ["audio_stamp", "row_stamp", *spec.reads]
    schema = pa.schema({"block": pa.int32(), "row": pa.int32()} | dict.fromkeys([*stamps, "hash"], pa.string()))
    tables = numbered_rows(scratch, blocks, [*stamps, KNOWN_HASH])
    database.load("clips", schema, (table.rename_columns({KNOWN_HASH: "hash"}) for table in tables))
    if database.value("SELECT count(*) FROM rejected"):
        database.create("clips", "FROM clips ANTI JOIN rejected USING (block, row)")


def match_stamps(database: Database, spec: Spec, keys: StoredKeys, preference: Preference) -> bool:
    """Returns whether some clip lacks the values of a step that is not quick."""
    database.load("stored", pa.schema([*key_schema(spec), *preference.schema]), map(preference.ranked, keys))
    database.create("complete", "SELECT row_stamp, min(rank) AS current FROM stored WHERE is_complete GROUP BY ALL")
    database.create("usable", "FROM clips LEFT JOIN complete USING (row_stamp)")
    no_ranks = ", ".join(f"NULL::BIGINT AS {rank_column(spec, section)}" for section in spec.computed)
    changed = database.create("changed", f"SELECT * EXCLUDE (current), {no_ranks} FROM usable WHERE current IS NULL")
    database.create("unmatched", "FROM stored ANTI JOIN usable USING (audio_stamp)")
    if not changed:
        return False
    _look_up(database, spec, spec.computed_in_order, "audio_stamp", "audio_stamp")

    costly = [section for section in spec.computed if not spec.is_quick([section])]
    is_lacking = " OR ".join(f"{rank_column(spec, section)} IS NULL" for section in costly)
    lacking = database.value(f"SELECT count(*) FROM changed WHERE {is_lacking}")
    # A clip whose file is known need not be decoded for its hash.
    database.create(
        "changed",
        f"""SELECT changed.* REPLACE (coalesce(hash, CASE WHEN {is_lacking} THEN audio_hash END) AS hash)
            FROM changed LEFT JOIN stored ON stored.rank = {rank_column(spec, SEGMENTER)}""",
    )
    return bool(lacking)


def match_content(database: Database, spec: Spec) -> None:
    """Fills in what the stamps did not find. Makes the table ``hashes``, of the samples that some usable clip has."""
    _look_up(database, spec, spec.by_content, "hash", "audio_hash")
    database.create(
        "hashes",
        """SELECT hash AS audio_hash FROM usable WHERE hash IS NOT NULL
           UNION ALL SELECT hash FROM changed WHERE hash IS NOT NULL""",
    )


def matches_by_block(database: Database, spec: Spec) -> Iterator[tuple[int, pa.Table]]:
    """Leaves out the clips that were rejected before the plan, and the blocks that have no other."""
    ranks = [rank_column(spec, section) for section in spec.computed_in_order]
    from_current = ", ".join(f"current AS {rank}" for rank in ranks)
    return database.groups(
        "block",
        f"""SELECT block, row, true AS is_current, hash IS NOT NULL AS hash_known, {from_current}
            FROM usable WHERE current IS NOT NULL
            UNION ALL BY NAME SELECT block, row, hash IS NOT NULL AS hash_known, {", ".join(ranks)} FROM changed
            UNION ALL BY NAME SELECT block, row, reason, detail FROM rejected
            ORDER BY block""",
    )


def _look_up(database: Database, spec: Spec, sections: Iterable[str], clip_key: str, stored_key: str) -> None:
    """Give each changed clip the best stored row with the same audio, for those of these sections that have none."""
    by_row_key: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for section in sections:
        by_row_key[spec.row_key(section)].append(section)
    for row_key, alike in by_row_key.items():
        keys = ", ".join([clip_key, *row_key])
        ranks = {rank_column(spec, section): _has_values(spec, section, stored_key) for section in alike}
        best = ", ".join(f"min(rank) FILTER ({has}) AS best_{rank}" for rank, has in ranks.items())
        stored_keys = ", ".join([f"{stored_key} AS {clip_key}", *row_key])
        rows = "FROM stored"
        for key in spec.heard_keys.keys() & row_key:  # a stored row counts under both of its stamps
            rows = f"FROM (FROM stored UNION ALL SELECT * REPLACE ({spec.heard_keys[key]} AS {key}) FROM stored)"
        database.create("best", f"SELECT {stored_keys}, {best} {rows} GROUP BY ALL")
        filled = ", ".join(f"coalesce({rank}, best_{rank}) AS {rank}" for rank in ranks)
        database.create("changed", f"SELECT changed.* REPLACE ({filled}) FROM changed LEFT JOIN best USING ({keys})")


def _has_values(spec: Spec, section: str, stored_key: str) -> str:
    """A row that the user let in may have passed a step unjudged, so those values hold for no other clip."""
    may_be_unjudged = spec.graph.nodes[section].only_judges and stored_key != "audio_stamp"
    return has_column(spec, section) + (f" AND NOT {IS_LET_IN_SQL}" if may_be_unjudged else "")
