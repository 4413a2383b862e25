"""On S3, one listing of a prefix answers for all the rows whose audio is there. The other rows get a HEAD each.

Nothing tells a prefix's size before it is listed, and a listing cannot be broken off, so the choice goes by the rows.
"""

import functools

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.batching import runs
from ttsray.core.database import Database
from ttsray.core.scratch import Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.sources.blocks import ROW_KEY, SourceBlock, likeliest_files, save_by_block
from ttsray.sources.finding.locator import ASKED, EXACT, FOUND, Locator
from ttsray.sources.finding.paths import file_stamp
from ttsray.sources.finding.spelling import Spellings

MANY_FILES = 1000
"""For so many files a listing takes fewer requests than HEADs, unless the prefix holds a million others."""

MAX_ROWS = 500_000
"""A listing must fit in one task's memory."""

_FEW_FILES, _MANY_PREFIXES = 4, 8  # a corpus that is laid out in many prefixes has small ones
_SECOND_NS = 10**9
_BATCH_ROWS = 131_072  # the prefixes of so many rows are listed at once
_ROWS = pa.schema([*ROW_KEY, *((name, pa.bool_() if name == EXACT else pa.string()) for name in (*ASKED, "prefix"))])
_ANSWERS = pa.schema([*ROW_KEY, *FOUND])


def find_by_listing(tasks: Tasks, blocks: list[SourceBlock]) -> dict[int, str]:
    """By block number, a table in the scratch space with ``FOUND`` for some of the rows."""
    remote = [block for block in blocks if _may_be_remote(block)]
    return tasks.compare(functools.partial(_find_all, tasks.scratch, remote)) if remote else {}


def _may_be_remote(block: SourceBlock) -> bool:
    rules = block.locator.rules.values()
    places = (place for rule in rules for place in (rule.root, *(new for _, new in rule.prefixes)))
    return block.names_s3 or any(place.startswith("s3://") for place in places)


def _find_all(scratch: Scratch, blocks: list[SourceBlock], database: Database) -> dict[int, str]:
    database.load("remote_rows", _ROWS, (_remote_rows(scratch, block) for block in blocks))
    prefixes = database.create("prefixes", "SELECT prefix, count(*) AS size FROM remote_rows GROUP BY prefix")
    least_files = _FEW_FILES if prefixes >= _MANY_PREFIXES else MANY_FILES
    database.create(
        "chosen",
        "SELECT prefix, row_number() OVER (ORDER BY prefix) AS number FROM prefixes WHERE size BETWEEN $low AND $high",
        low=least_files,
        high=MAX_ROWS,
    )
    database.create("chosen_rows", "FROM remote_rows JOIN chosen USING (prefix)")
    by_prefix = (rows for _, rows in database.groups("number", "FROM chosen_rows ORDER BY number, ordinal"))
    worth_listing = (rows for rows in by_prefix if pc.count_distinct(rows["audio"]).as_py() >= least_files)

    locator = Locator({source: rule for block in blocks for source, rule in block.locator.rules.items()})
    answers = [scratch.put(_find(locator, batch)) for batch in runs(worth_listing, len, _BATCH_ROWS)]
    database.load("answers", _ANSWERS, map(scratch.get, answers))
    scratch.drop(answers)
    return save_by_block(database, scratch, "FROM answers")


def _remote_rows(scratch: Scratch, block: SourceBlock) -> pa.Table:
    rows = block.load(scratch, ["source", "audio", "audio_member", "reason"])
    rows = block.with_exact(scratch, rows.filter(rows["reason"].is_null()))
    prefixes = pa.array((file.rpartition("/")[0] for file in likeliest_files(block, rows)), pa.string())
    keyed = block.keyed(rows, prefix=prefixes, **{name: rows[name] for name in ASKED})
    return keyed.filter(pc.starts_with(prefixes, "s3://"))


def _find(locator: Locator, prefixes: list[pa.Table]) -> pa.Table:
    """Each table has the rows of one prefix. A listing that fails or cannot be trusted answers for none."""
    vetted: list[str] = []

    def find(rows: pa.Table) -> pa.Table:
        prefix = rows["prefix"][0].as_py()
        try:
            infos = storage.list_infos(prefix)
            stamps = _stamps(infos)
            if stamps and not vetted:
                if not _agrees_with_head(prefix, infos, stamps):
                    return _ANSWERS.empty_table()
                vetted.append(prefix)
        except (OSError, ValueError):  # one may be allowed to read and not to list
            return _ANSWERS.empty_table()

        def stamp(location: str) -> str | None:
            folder, _, name = location.rpartition("/")
            return stamps.get(name) if folder == prefix else file_stamp(location)

        spellings = Spellings({prefix: sorted(info.base_name for info in infos)} if infos else {})
        del infos
        found = locator.find(rows, stamp, spellings)
        return pa.table([rows["block"], rows["ordinal"], *found.columns], schema=_ANSWERS)

    return pa.concat_tables(in_threads(find, prefixes, "s3://"))


def _stamps(infos: list[pa.fs.FileInfo]) -> dict[str, str]:
    """Datasets hold the stamps of HEADs, whose times are in whole seconds."""
    return {info.base_name: f"{info.size}:{info.mtime_ns // _SECOND_NS * _SECOND_NS}" for info in infos if info.is_file}


def _agrees_with_head(prefix: str, infos: list[pa.fs.FileInfo], stamps: dict[str, str]) -> bool:
    """A store that rounds its times, or keeps two, would make every file look changed."""
    name = max((info for info in infos if info.is_file), key=lambda info: info.mtime_ns % _SECOND_NS).base_name
    return file_stamp(f"{prefix}/{name}") == stamps[name]
