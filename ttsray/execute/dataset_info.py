"""Describe a finished plan as ``dataset.json`` will."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.rows import REJECTED_COLUMNS
from ttsray.plan.plan import Plan
from ttsray.plan.spec import LAYOUT, Layout
from ttsray.recipes.graph import ResolvedPart
from ttsray.steps.step import FittedPart
from ttsray.store.dataset import Counts, DatasetInfo, ModelRecord, PartRecord, Shard, StoredFile
from ttsray.store.files import parquet_bytes
from ttsray.store.workspace import FITTED, REJECTED_NAME, Workspace, asset_name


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
    plan: Plan, shards: list[Shard], layout: Layout, workspace: Workspace, speakers: list[str | None], pt: list[str]
) -> DatasetInfo:
    """Also stores the assets that the description names."""
    parts = {}
    vocab_sizes: dict[str, int] = {}
    pad_ids: dict[str, int] = {}
    for section, resolved in layout.resolved.parts.items():
        facts = resolved.part.facts(resolved.files)
        vocab_sizes |= facts.vocab_sizes
        pad_ids |= facts.pad_ids
        parts[section] = PartRecord(
            fingerprint=layout.fingerprints[section],
            columns=list(resolved.columns),
            models={role: ModelRecord(reference=f.reference, sha256=f.sha256) for role, f in resolved.files.items()},
            assets=_assets(resolved, workspace),
            facts=facts.other,
        )
    counts = count(plan)
    assert sum(shard.rows for shard in shards) == counts.rows_kept, "every kept row is in exactly one shard"
    counts.audio_s = round(sum(sorted(shard.audio_s for shard in shards)), 3)  # as decoded, not as the headers had it
    return DatasetInfo(
        recipe=layout.resolved.recipe.to_dict(),
        parts=parts,
        layout_fingerprint=layout.fingerprints[LAYOUT],
        vocab_sizes=vocab_sizes,
        pad_ids=pad_ids,
        carried_columns=layout.carried.names,
        speakers=speakers,
        pt=pt,
        counts=counts,
        rejected=_store(workspace, REJECTED_NAME, parquet_bytes(rejected_rows(plan))),
        shards=shards,
    )


def _assets(resolved: ResolvedPart, workspace: Workspace) -> dict[str, StoredFile]:
    part = resolved.part
    assets = {name: _store(workspace, name, data) for name, data in part.assets(resolved.files).items()}
    if isinstance(part, FittedPart):
        file = resolved.files[part.fitted_role]
        # One that was fitted here has its name already, by which the next run finds it.
        own = file.reference.startswith(f"{workspace.out}/{FITTED}/")
        name = file.reference.removeprefix(f"{workspace.out}/") if own else None
        assets[part.fitted_name] = _store(workspace, part.fitted_name, file.path().read_bytes(), name)
    return assets


def _store(workspace: Workspace, name: str, data: bytes | pa.Buffer, stored_name: str | None = None) -> StoredFile:
    sha256 = hashlib.sha256(data).hexdigest()
    file = StoredFile(name=stored_name or asset_name(name, sha256), bytes=len(data), sha256=sha256)
    workspace.store_asset(file, data)
    return file
