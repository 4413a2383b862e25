"""The pipeline's last stage: write computed clips as a shard, and tell the driver what to commit.

A batch that is small and was quick to compute is not worth a shard, which the run's end would only write again.
It waits in the scratch space, and is written with others once they fill a shard or have cost a minute of work.
"""

import math
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from ttsray.core.errors import Rejection
from ttsray.core.rows import LANGUAGE_CODE
from ttsray.core.threads import in_threads
from ttsray.plan.batches import COPIED_BYTES, put_hashes
from ttsray.plan.clips import in_heard_language
from ttsray.plan.schedule import Schedule
from ttsray.plan.spec import Spec
from ttsray.run import shards
from ttsray.run.batch_table import DETAIL, REASON, SECTION, STAGE, BatchTable, split_by_need
from ttsray.run.crashes import CrashGuard
from ttsray.run.reading import HEADER_S, SET_ASIDE
from ttsray.run.stages import LATE_STEPS, StageConfig, run_late_steps
from ttsray.store.files import parquet_bytes
from ttsray.store.journal import Commit, Verdict

_WORK_AT_RISK_S = 60
_SAMPLE_BYTES = 500_000

_RESULTS = pa.schema({"waiting": pa.string(), "share": pa.float64(), "result": pa.large_string()})
"""What ``finish`` gives for each batch: its name in the scratch space and its share of a shard, or a ``Result``."""


class Result(BaseModel):
    """What was written. It counts once the driver has made the commits."""

    commits: list[Commit] = []
    clips: int = 0
    audio_s: float = 0
    encoded: int = 0
    spent_s: dict[str, float] = {}
    notes: list[str] = []
    hashes: list[tuple[int, str]] = []
    """Where the planner finds those of the clips that were set aside."""
    headers: list[str] = []
    """Tables in the scratch space, with the lengths of the clips whose headers were read as they were decoded."""


def finish(table: pa.Table, config: StageConfig) -> pa.Table:
    """Run the steps that follow the models. Then write the batch, or let it wait."""
    rows: list[dict[str, object]] = []
    for batch in split_by_need(table):
        run_late_steps(batch, config)
        share = _share_of_a_shard(batch, config)
        if share < 1:
            rows.append({"waiting": config.scratch.put(batch.to_table()), "share": share})
        else:
            rows.append({"result": _write([batch], config).model_dump_json()})
    return pa.Table.from_pylist(rows, _RESULTS)


def write_waiting(config: StageConfig, names: Sequence[str]) -> Result:
    tables = in_threads(config.scratch.get, names, config.scratch.folder)
    return _write(list(map(BatchTable, tables)), config)


class ShardQueue:
    """On the driver: takes what ``finish`` gave, and groups the waiting batches into shards."""

    def __init__(self) -> None:
        self._waiting: list[str] = []
        self._share = 0.0

    def add(self, finished: pa.Table) -> tuple[list[Result], list[list[str]]]:
        """The results of the batches that were written at once, and the groups that are now due."""
        results, due = [], []
        for row in finished.to_pylist():
            if row["result"]:
                results.append(Result.model_validate_json(row["result"]))
                continue
            self._waiting.append(row["waiting"])
            self._share += row["share"]
            if self._share >= 1:
                due += self.flush()
        return results, due

    def flush(self) -> list[list[str]]:
        """The batches that still wait, as one group or none."""
        waiting, self._waiting, self._share = self._waiting, [], 0.0
        return [waiting] if waiting else []


def _share_of_a_shard(batch: BatchTable, config: StageConfig) -> float:
    """By its size, or by the work that a crash would lose. It is 1 or more for a batch that should not wait."""
    if batch.number < config.early_clips or batch.watch.work_s >= _WORK_AT_RISK_S:
        return 1
    stored_bytes = batch.total(COPIED_BYTES)
    if len(rows := batch.kept):
        stored = rows.select([name for name in rows.column_names if name in config.spec.schema.names])
        sample = stored.slice(0, math.ceil(len(stored) * _SAMPLE_BYTES / max(stored.nbytes, 1)))
        stored_bytes += len(parquet_bytes(sample)) * len(stored) / len(sample)
    run_fills_a_shard = stored_bytes / batch.clips * config.clips >= config.shard_bytes
    if not run_fills_a_shard:
        return 1
    return max(stored_bytes / config.shard_bytes, batch.watch.work_s / _WORK_AT_RISK_S)


def _write(batches: Sequence[BatchTable], config: StageConfig) -> Result:
    out, spec, first = config.out, config.spec, batches[0]
    result, verdicts = Result(), []
    # Here the guard only bounds the tries.
    with first.watch.timing("writing"), CrashGuard(f"{config.scratch.folder}/write-{first.number}"):
        for batch in batches:
            for rows in batch.rejected:
                is_set_aside = pc.equal(rows[REASON], SET_ASIDE)
                set_aside, faulty = rows.filter(is_set_aside), rows.filter(pc.invert(is_set_aside))
                result.hashes += put_hashes(config.scratch, set_aside, set_aside[DETAIL])
                result.commits += _store_unfinished(faulty, batch.need, config)
                verdicts += _verdicts(faulty, config) + _verdicts(_once_settled(faulty, spec), config)
        tables = [shards.with_stored(out, spec, batch.kept, batch.need) for batch in batches]
        result.commits.append(shards.store(out, spec, tables, verdicts, are_new=True))
        if config.reads_headers:
            parts = [part for batch in batches for part in (batch.kept, *batch.rejected)]
            headers = pa.concat_tables(part.select(["audio_stamp", HEADER_S]) for part in parts)
            result.headers.append(config.scratch.put(headers.drop_null()))
    for batch in batches:
        result.clips += batch.clips
        result.audio_s += batch.total("duration_s")
        result.encoded += batch.encoded
        for activity, seconds in batch.watch.spent_s.items():
            result.spent_s[activity] = result.spent_s.get(activity, 0) + seconds
        result.notes += [note for note in batch.notes if note not in result.notes]
    return result


def _verdicts(rejected: pa.Table, config: StageConfig) -> list[Verdict]:
    verdicts = []
    for row, fault in enumerate(rejected.select([REASON, DETAIL, SECTION]).to_pylist()):
        rejection = Rejection(fault[REASON], fault[DETAIL])
        verdicts.append(config.spec.verdict(rejected.slice(row, 1), rejection, fault[SECTION]))
    return verdicts


def _once_settled(rejected: pa.Table, spec: Spec) -> pa.Table:
    """Settling a clip's language changes its stamps. Without a verdict for those, the models would load again."""
    judged_by_label = pa.array(spec.graph.readers_beside_recogniser(LANGUAGE_CODE, "language"), pa.string())
    return in_heard_language(rejected.filter(pc.invert(pc.is_in(rejected[SECTION], judged_by_label))), spec)


def _store_unfinished(rejected: pa.Table, need: Sequence[str], config: StageConfig) -> list[Commit]:
    """Keep what the models made of the clips that a later step rejected."""
    schedule, commits = Schedule.of(config.spec.graph, need), []
    groups = [(pc.equal(rejected[STAGE], LATE_STEPS), schedule.after)]
    for place, node in enumerate(schedule.pool):
        if node.place != "device":  # it runs in the actor only because it lies between two models
            groups.append((pc.equal(rejected[SECTION], node.name), [*schedule.pool[place:], *schedule.after]))
    for is_member, lacking in groups:
        if len(rows := rejected.filter(is_member)):
            rows = shards.with_stored(config.out, config.spec, rows, need)
            commits.append(shards.store_unfinished(config.out, config.spec, rows, [node.name for node in lacking]))
    return commits
