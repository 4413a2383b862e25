"""On S3, one listing of a prefix answers for all the rows whose audio is there. The other rows get a HEAD each.

Nothing tells a prefix's size before it is listed, and a listing cannot be broken off, so the choice goes by the rows.
"""

import functools
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core import storage
from ttsray.core.scratch import Parts, Scratch
from ttsray.core.tasks import Tasks
from ttsray.core.threads import in_threads
from ttsray.manifests.blocks import ADDRESS, Block, answer, codes, receivers, send, senders
from ttsray.manifests.finding.locator import ASKED, EXACT, FOUND, Locator
from ttsray.manifests.finding.paths import file_stamp
from ttsray.manifests.finding.spelling import Spellings

ANSWERS = pa.schema([(ADDRESS, pa.int64()), *FOUND])

MANY_FILES = 1000
"""For so many files a listing takes fewer requests than HEADs, unless the prefix holds a million others."""

MAX_ROWS = 500_000
"""A listing must fit in one task's memory."""

_FEW_FILES, _MANY_PREFIXES = 4, 8  # a corpus that is laid out in many prefixes has small ones
_SECOND_NS = 10**9
_QUESTIONS = pa.schema(
    [(ADDRESS, pa.int64()), *((name, pa.bool_() if name == EXACT else pa.string()) for name in (*ASKED, "prefix"))]
)


def find_by_listing(tasks: Tasks, blocks: list[Block], load: Callable[[Block], pa.Table]) -> list[Parts]:
    """``ANSWERS`` for some of the rows. ``load`` gives a block's ``ASKED`` columns and ``reason``."""
    blocks = [block for block in blocks if _may_be_remote(block)]
    partitions = tasks.partitions(sum(block.rows for block in blocks))
    asked = list(tasks.map(functools.partial(_ask, tasks.scratch, load, partitions), senders(tasks, blocks)))
    sent, rows = [parts for parts, _ in asked], sum((counts for _, counts in asked), Counter[str]())
    too_large = pa.array([prefix for prefix, count in rows.items() if count > MAX_ROWS], pa.string())
    locator = Locator({source: rule for block in blocks for source, rule in block.locator.rules.items()})
    answers = list(tasks.map(functools.partial(_answer, tasks.scratch, sent, locator, too_large), receivers(sent)))
    tasks.scratch.drop(sent)
    return answers


def _may_be_remote(block: Block) -> bool:
    rules = block.locator.rules.values()
    places = (place for rule in rules for place in (rule.root, *(new for _, new in rule.prefixes)))
    return block.names_s3 or any(place.startswith("s3://") for place in places)


def _ask(
    scratch: Scratch, load: Callable[[Block], pa.Table], partitions: int, blocks: list[Block]
) -> tuple[Parts, Counter[str]]:
    """Also counts the rows of the fullest prefixes."""
    tables = []
    for block in blocks:
        rows = load(block)
        rows = rows.filter(rows["reason"].is_null())
        files = map(block.locator.likeliest, *(rows[name].to_pylist() for name in ASKED[:3]))
        prefixes = pa.array((file.rpartition("/")[0] for file in files), pa.string())
        tables.append(rows.append_column("prefix", prefixes).filter(pc.starts_with(prefixes, "s3://")))
    rows = pa.concat_tables(table.select(_QUESTIONS.names) for table in tables)
    fullest = Counter(rows["prefix"].to_pylist()).most_common(16)
    return send(scratch, rows, "prefix", partitions), Counter(dict(fullest))


def _answer(scratch: Scratch, sent: list[Parts], locator: Locator, too_large: pa.Array, partition: int) -> Parts:
    def part(parts: Parts) -> pa.Table:
        rows = scratch.gather([parts], partition, _QUESTIONS)
        return rows.filter(pc.invert(pc.is_in(rows["prefix"], too_large)))

    def find(own: pa.Table) -> pa.Table:
        prefix = own["prefix"][0].as_py()
        try:
            infos = storage.list_infos(prefix)
            stamps = _stamps(infos)
            if stamps and not agreed:
                if not _agrees_with_head(prefix, infos, stamps):
                    return ANSWERS.empty_table()
                agreed.append(prefix)
        except (OSError, ValueError):  # one may be allowed to read and not to list
            return ANSWERS.empty_table()

        def stamp(location: str) -> str | None:
            folder, _, name = location.rpartition("/")
            return stamps.get(name) if folder == prefix else file_stamp(location)

        spellings = Spellings({prefix: sorted(info.base_name for info in infos)} if infos else {})
        del infos
        return locator.find(own, stamp, spellings).add_column(0, ADDRESS, own[ADDRESS])

    rows = pa.concat_tables(in_threads(part, sent, scratch.folder)).sort_by("prefix")
    counts = np.bincount(codes(rows["prefix"]))
    prefixes = [rows.slice(end - count, count) for end, count in zip(counts.cumsum(), counts, strict=True)]
    least = _FEW_FILES if len(prefixes) >= _MANY_PREFIXES else MANY_FILES
    worth = [own for own in prefixes if len(own) >= least and pc.count_distinct(own["audio"]).as_py() >= least]
    agreed: list[str] = []
    return answer(scratch, pa.concat_tables([ANSWERS.empty_table(), *in_threads(find, worth, "s3://")]))


def _stamps(infos: list[pa.fs.FileInfo]) -> dict[str, str]:
    """Datasets hold the stamps of HEADs, whose times are in whole seconds."""
    return {info.base_name: f"{info.size}:{info.mtime_ns // _SECOND_NS * _SECOND_NS}" for info in infos if info.is_file}


def _agrees_with_head(prefix: str, infos: list[pa.fs.FileInfo], stamps: dict[str, str]) -> bool:
    """A store that rounds its times, or keeps two, would make every file look changed."""
    name = max((info for info in infos if info.is_file), key=lambda info: info.mtime_ns % _SECOND_NS).base_name
    return file_stamp(f"{prefix}/{name}") == stamps[name]
