"""Describe a finished plan as ``dataset.json`` will."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import REJECTED_COLUMNS
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.steps.step import FittedStep
from ttsray.store.dataset import Counts, DatasetInfo, ModelRecord, PartRecord, Shard, StoredFile
from ttsray.store.files import parquet_bytes
from ttsray.store.workspace import FITTED, REJECTED_NAME, SCHEMA_KEY, Workspace, asset_name


def rejected_rows(plan: Plan) -> pa.Table:
    return plan.clips.select(REJECTED_COLUMNS).filter(~plan.usable).combine_chunks()


def count(plan: Plan) -> Counts:
    rejected = plan.clips.select(["reason", "duration_s"]).filter(~plan.usable)
    groups = rejected.group_by("reason").aggregate([([], "count_all"), ("duration_s", "sum")])
    reasons = groups.sort_by([("count_all", "descending"), ("reason", "ascending")]).to_pylist()
    recording_of = plan.clips["_row"].to_numpy()
    recordings, recordings_kept = int(recording_of[-1]) + 1, len(np.unique(recording_of[plan.usable]))
    return Counts(
        rows_in=len(plan.clips),
        rows_kept=int(plan.usable.sum()),
        rows_rejected=len(rejected),
        recordings_in=recordings,
        recordings_kept=recordings_kept,
        recordings_rejected=recordings - recordings_kept,
        audio_s=round(pc.sum(plan.clips["duration_s"].filter(plan.usable), min_count=0).as_py(), 3),
        rejected_by_reason={row["reason"]: row["count_all"] for row in reasons},
        rejected_s_by_reason={row["reason"]: round(s, 3) for row in reasons if (s := row["duration_s_sum"])},
    )


def describe(
    plan: Plan, shards: list[Shard], spec: Spec, workspace: Workspace, speakers: list[str | None], pt: list[str]
) -> DatasetInfo:
    """Also stores the assets that the description names."""
    parts = {name: _record(node, spec.fingerprints[name], workspace) for name, node in spec.graph.nodes.items()}
    columns = list(spec.graph.columns.values())
    counts = count(plan)
    assert sum(shard.rows for shard in shards) == counts.rows_kept, "every kept row is in exactly one shard"
    counts.audio_s = round(sum(sorted(shard.audio_s for shard in shards)), 3)  # as decoded, not as the headers had it
    return DatasetInfo(
        recipe=spec.graph.recipe.to_dict(),
        parts=parts,
        layout_fingerprint=spec.fingerprints[SCHEMA_KEY],
        columns=columns,
        vocab_sizes={column.name: column.vocab_size for column in columns if column.vocab_size},
        pad_ids={column.name: column.pad_id for column in columns if column.pad_id is not None},
        carried_columns=spec.carried.names,
        speakers=speakers,
        pt=pt,
        counts=counts,
        rejected=_store(workspace, REJECTED_NAME, parquet_bytes(rejected_rows(plan))),
        shards=shards,
    )


def _record(node: Node, fingerprint: str, workspace: Workspace) -> PartRecord:
    with node.section.answering("failed to describe itself"):
        facts, files = node.section.part.stored_facts(node.files), node.section.part.stored_assets(node.files)
    assets = {name: _store(workspace, name, data) for name, data in files.items()}
    if isinstance(part := node.section.part, FittedStep):
        file = node.files[part.fitted_role]
        # One that was fitted here has its name already, by which the next run finds it.
        own = file.reference.startswith(f"{workspace.out}/{FITTED}/")
        name = file.reference.removeprefix(f"{workspace.out}/") if own else None
        assets[part.fitted_name] = _store(workspace, part.fitted_name, file.path().read_bytes(), name)
    models = {role: ModelRecord(reference=file.reference, sha256=file.sha256) for role, file in node.files.items()}
    names = [column.name for column in node.outputs]
    return PartRecord(fingerprint=fingerprint, columns=names, models=models, assets=assets, facts=facts)


def _store(workspace: Workspace, name: str, data: bytes | pa.Buffer, stored_name: str | None = None) -> StoredFile:
    sha256 = hashlib.sha256(data).hexdigest()
    file = StoredFile(name=stored_name or asset_name(name, sha256), bytes=len(data), sha256=sha256)
    workspace.store_asset(file, data)
    return file
