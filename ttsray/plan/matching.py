"""Find, for each clip and section, a held row that has its values: first by the file's stamp, then by its samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.scratch import Parts, Scratch, partition_of, table_of
from ttsray.core.tables import Cells, is_null, positions_in, take_or_null, with_columns, with_rejections
from ttsray.plan import known_audio
from ttsray.plan.inventory import VERDICT_SCHEMA, Inventory
from ttsray.plan.keys import SENT_VERDICTS, clip_keys, held_keys, joined
from ttsray.plan.spec import Spec
from ttsray.recipes.section import SEGMENTER

ORPHANS = pa.schema(
    {"_held": pa.int64(), "duration_s": pa.float64(), "met": pa.bool_()}
    | dict.fromkeys(["id", "recording", "audio"], pa.string())
)
"""Rows whose stamp no usable clip has; ``met`` says that one has their samples.

The attic's count only while a source's place has shifted.
"""


def held_in(section: str) -> str:
    """The column with the address of the row that holds a section's values for a clip, or -1."""
    return f"_in_{section}"


def answers(spec: Spec) -> pa.Schema:
    fields = {"_at": pa.int64(), "reason": pa.string(), "detail": pa.string(), "current": pa.bool_()}
    return pa.schema(
        fields | {"hash_known": pa.bool_()} | {held_in(name): pa.int64() for name in sorted(spec.computed)}
    )


def content_answers(spec: Spec) -> pa.Schema:
    return pa.schema(dict.fromkeys(["_at", *map(held_in, spec.by_content)], pa.int64()))


@dataclass(frozen=True)
class Offers:
    """What each held shard has to offer. The arrays have an entry per shard."""

    rank: np.ndarray
    """The least is used first. -1 is for a lost one."""
    has: dict[str, np.ndarray]
    matches: np.ndarray
    """Whether it has the recipe's very columns, and could be published."""
    is_paid: np.ndarray
    """Whether a model made any of what it offers."""
    in_attic: np.ndarray
    attic_has_orphans: bool

    @classmethod
    def of(cls, inventory: Inventory, spec: Spec, *, shifted: bool) -> "Offers":
        held = inventory.held
        kinds = {frozenset(one.fingerprints.items()): one.fingerprints for one in held}
        judged = {kind: (spec.missing(prints), spec.matches(prints)) for kind, prints in kinds.items()}
        missing = [judged[frozenset(one.fingerprints.items())][0] for one in held]
        matches = [one.can_stay and judged[frozenset(one.fingerprints.items())][1] for one in held]

        # Of equals, a larger one may be the others merged.
        def order(n: int) -> tuple[bool, int, bool, int]:
            return not matches[n], len(missing[n]), held[n].place != "published", -held[n].shard.rows

        rank = np.argsort(np.array(sorted(range(len(held)), key=order), np.int64))
        rank[list(inventory.lost)] = -1
        has = {name: np.array([name not in lacks for lacks in missing], bool) for name in spec.computed}
        paid = set(spec.paid(spec.fingerprints)).intersection(spec.by_content)
        is_paid = np.array([bool(paid - lacks) for lacks in missing], bool)
        in_attic = np.array([one.place == "attic" for one in held], bool)
        return cls(rank, has, np.array(matches, bool), is_paid, in_attic, shifted)


class Stamped(NamedTuple):
    """What one partition found by stamps."""

    answers: Parts
    wanted: Parts
    """The clips to look for by content."""
    offered: Parts
    lacking: int
    """The clips that lack the values of a step that is not quick."""
    orphans: int
    unclaimed: int
    """Held rows with paid values whose audio no usable clip has."""
    verdicts: str
    """Those that still bear on a clip."""
    verdicts_remembered: int
    verdicts_new: int


class Sent(NamedTuple):
    clips: list[Parts]
    held: list[Parts]
    verdicts: list[Parts]


def match_stamps(scratch: Scratch, spec: Spec, offers: Offers, sent: Sent, partitions: int, partition: int) -> Stamped:
    """``partitions`` are those of ``match_content``. With none, nothing is sent on to it."""
    clips = scratch.gather(sent.clips, partition, clip_keys(spec))
    clips, verdicts = _judge(clips, scratch.gather(sent.verdicts, partition, SENT_VERDICTS), spec)
    usable = is_null(clips["reason"])
    held, shard = _ranked(scratch.gather(sent.held, partition, held_keys(spec)), offers)

    same_row = _find(clips["row_stamp"], held, ["row_stamp"], offers.matches[shard])
    current = usable & (same_row >= 0)
    found = {name: np.where(current, same_row, -1) for name in sorted(spec.computed)}
    others = clips.filter(rest := usable & ~current)
    for name in found if len(others) else ():
        key = ["audio_stamp", *spec.row_key(name)]
        found[name][rest] = _find(joined(others, key), held, key, offers.has[name][shard])
    lacking = rest & np.any([rows < 0 for name, rows in found.items() if not spec.is_quick([name])], axis=0)

    hashes = pc.coalesce(clips["_hash"], take_or_null(held["audio_hash"], np.where(lacking, found[SEGMENTER], -1)))
    wanted = with_columns(clips, _hash=hashes).select(_wanted(spec).names).filter(usable & ~is_null(hashes))
    claimed = np.zeros(len(held), bool)
    claimed[same_row[current]] = True
    if not claimed.all():
        claimed = positions_in(held["audio_stamp"], clips["audio_stamp"].filter(usable)) >= 0
    orphans = ~claimed & (offers.attic_has_orphans | ~offers.in_attic[shard])
    # Only an orphan's names are ever looked at.
    names = {name: pc.if_else(orphans, held[name], None) for name in ("id", "recording", "audio")}
    offered = with_columns(held, **names).select(_offered(spec).names)

    if not partitions:
        wanted, offered = wanted.slice(0, 0), offered.slice(0, 0)

    address = np.append(held["_held"].to_numpy(), -1)
    places = {held_in(name): pa.array(address[rows]) for name, rows in found.items()}
    answer = with_columns(clips, current=pa.array(current), hash_known=hashes.is_valid(), **places)
    remembered = pc.sum(verdicts["remembered"], min_count=0).as_py()
    return Stamped(
        scratch.scatter(answer.select(answers(spec).names), table_of(clips["_at"].to_numpy())),
        scratch.scatter(wanted, partition_of(wanted["_hash"], partitions or 1)),
        scratch.scatter(offered, partition_of(offered["audio_hash"], partitions or 1)),
        int(lacking.sum()),
        int(orphans.sum()),
        int((~claimed & offers.is_paid[shard]).sum()),
        scratch.put(verdicts.select(VERDICT_SCHEMA.names)),
        remembered,
        len(verdicts) - remembered,
    )


class Recognised(NamedTuple):
    """What one partition found by content."""

    answers: Parts
    orphans: Parts
    known_audio: str


def match_content(
    scratch: Scratch, spec: Spec, offers: Offers, stamped: Sequence[Stamped], partition: int
) -> Recognised:
    clips = scratch.gather([one.wanted for one in stamped], partition, _wanted(spec))
    held, shard = _ranked(scratch.gather([one.offered for one in stamped], partition, _offered(spec)), offers)
    address = np.append(held["_held"].to_numpy(), -1)
    answer = {"_at": clips["_at"]}
    for name in spec.by_content:
        key = spec.row_key(name)
        rows = _find(joined(clips, ["_hash", *key]), held, ["audio_hash", *key], offers.has[name][shard])
        answer[held_in(name)] = pa.array(address[rows])
    orphans = held.filter(held["id"].is_valid())
    orphans = with_columns(orphans, met=pa.array(positions_in(orphans["audio_hash"], clips["_hash"]) >= 0)).select(
        ORPHANS.names
    )
    return Recognised(
        scratch.scatter(pa.table(answer), table_of(clips["_at"].to_numpy())),
        scratch.scatter(orphans, partition_of(orphans["recording"], len(stamped))),
        scratch.put(known_audio.index(held["audio_hash"].filter(offers.is_paid[shard]))),
    )


def _wanted(spec: Spec) -> pa.Schema:
    return pa.schema(field for field in clip_keys(spec) if not field.name.endswith("_stamp"))


def _offered(spec: Spec) -> pa.Schema:
    return pa.schema(field for field in held_keys(spec) if not field.name.endswith("_stamp"))


def _ranked(held: pa.Table, offers: Offers) -> tuple[pa.Table, np.ndarray]:
    """A look-up finds the first match, so the best shards' rows go first. Also returns each row's shard."""
    address = held["_held"].to_numpy()
    ranks = offers.rank[table_of(address)]
    order = np.lexsort((address, ranks))
    held = held.take(order[ranks[order] >= 0])
    return held, table_of(held["_held"].to_numpy())


def _find(keys: Cells, held: pa.Table, columns: Sequence[str], allowed: np.ndarray) -> np.ndarray:
    """For each key, the first allowed row of ``held`` that has it, or -1."""
    rows = positions_in(keys, joined(held.select(columns).filter(allowed), columns))
    return np.append(np.flatnonzero(allowed), -1)[rows]


def _judge(clips: pa.Table, verdicts: pa.Table, spec: Spec) -> tuple[pa.Table, pa.Table]:
    """The clips with ``reason`` and ``detail``, and the verdicts that are worth remembering."""
    nothing = pa.nulls(len(clips), pa.string())
    clips, lasting = with_columns(clips, reason=nothing, detail=nothing), [SENT_VERDICTS.empty_table()]
    for scope in dict.fromkeys(spec.scopes.values()) if len(verdicts) else ():
        retried = pc.is_in(verdicts["reason"], pa.array(scope.retried, pa.string()))
        if not len(own := verdicts.filter(pc.and_not(pc.equal(verdicts["scope"], scope.id), retried))):
            continue
        found = positions_in(scope.stamps(clips), own["stamp"])
        clips = with_rejections(clips, *(take_or_null(own[name], found) for name in ("reason", "detail")))
        if scope.id != spec.run_id:
            used, first = np.unique(found, return_index=True)
            lasting.append(
                with_columns(own.take(used[used >= 0]), audio_stamp=clips["audio_stamp"].take(first[used >= 0]))
            )
    return clips, pa.concat_tables(lasting)
