"""Describe a finished plan as ``dataset.json`` will."""

import contextlib
import functools
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.errors import TtsrayError
from ttsray.core.rows import AUDIO_REF_COLUMNS, DROPPED, LABELS, RECORDING_S, REJECTED_COLUMNS, ROW_SCHEMA
from ttsray.core.scratch import Scratch
from ttsray.core.tables import with_columns
from ttsray.core.tasks import Tasks
from ttsray.plan.blocks import PlannedBlock
from ttsray.plan.clips import ClipTable, with_spans
from ttsray.plan.plan import Plan
from ttsray.plan.spec import Spec
from ttsray.recipes.node import Node
from ttsray.recipes.section import SEGMENTER
from ttsray.steps.step import FittedStep
from ttsray.store import upgrade
from ttsray.store.corrections.bindings import BINDINGS_NAME, bindings_bytes
from ttsray.store.dataset import DatasetInfo, ModelRecord, PartRecord, Shard, StoredDataset, StoredFile
from ttsray.store.files import parquet_bytes, parquet_writer
from ttsray.store.workspace import FITTED, REJECTED_NAME, SCHEMA_KEY, Workspace, store_asset

_GROUP_ROWS = 65_536


def write_rejected(plan: Plan, spec: Spec, workspace: Workspace, tasks: Tasks, name: str | None = None) -> StoredFile:
    """As an asset, unless a name is given. The bytes do not depend on how the rows were in blocks."""
    workspace.require_lock()
    write = functools.partial(_write_rejected, tasks.scratch, workspace.out, name, _rejected_schema(spec))
    blocks = [block for block in plan.blocks if block.tally.rejected]
    (file,) = tasks.map(write, [blocks]) if blocks else [write(blocks)]
    return file


def _rejected_schema(spec: Spec) -> pa.Schema:
    """A rejected row says where its audio lies and what the source says of it, so that it can be reviewed."""
    spans = ["recording", *AUDIO_REF_COLUMNS, RECORDING_S] if spec.graph.splits else AUDIO_REF_COLUMNS
    labels = [label for label in LABELS if label not in spec.graph.made_labels]
    more = ["duration_s", *(name for name in (*spans, *labels) if name in spec.schema.names)]
    return pa.schema([*map(ROW_SCHEMA.field, REJECTED_COLUMNS), *map(spec.schema.field, more)])


def _write_rejected(
    scratch: Scratch, out: str, name: str | None, schema: pa.Schema, blocks: list[PlannedBlock]
) -> StoredFile:
    sink, rows = pa.BufferOutputStream(), schema.empty_table()
    with parquet_writer(sink, rows.schema) as writer:
        for block in blocks:
            clips = block.read(scratch, [*schema.names, "_offset_s"])
            clips = (with_spans(clips) if "recording" in schema.names else clips).select(schema.names)
            clips = clips.filter(clips["reason"].is_valid())
            if "text" in schema.names:  # a clip may have been dropped so that nobody reads it
                clips = with_columns(clips, text=pc.if_else(pc.equal(clips["reason"], DROPPED), None, clips["text"]))
            rows = pa.concat_tables([rows, clips])
            while len(rows) > _GROUP_ROWS:
                writer.write_table(rows.slice(0, _GROUP_ROWS).combine_chunks())
                rows = rows.slice(_GROUP_ROWS)
        writer.write_table(rows.combine_chunks())
    return store_asset(out, REJECTED_NAME, sink.getvalue(), name)


def describe(
    plan: Plan,
    shards: list[Shard],
    rejected: StoredFile,
    spec: Spec,
    workspace: Workspace,
    clips: ClipTable,
    pt: list[str],
    command: dict[str, Any],
) -> DatasetInfo:
    """Also stores the assets that the description names."""
    workspace.require_lock()
    parts = {name: _record(node, spec.fingerprints[name], workspace.out) for name, node in spec.graph.nodes.items()}
    parts[SEGMENTER].assets |= {name: store_asset(workspace.out, name, data) for name, data in clips.assets.items()}
    if {"recording", "start_s"} <= set(spec.schema.names):
        _keep_split(parts[SEGMENTER], workspace)
    columns = list(spec.graph.columns.values())
    counts = plan.tally.counts()
    bindings = store_asset(workspace.out, BINDINGS_NAME, bindings_bytes(clips.bindings)) if clips.bindings else None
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
        speakers=clips.numbered,
        command=command,
        pt=pt,
        counts=counts,
        rejected=rejected,
        bindings=bindings,
        has_namesakes=clips.has_namesakes,
        shards=shards,
    )


def _keep_split(segmenter: PartRecord, workspace: Workspace) -> None:
    """Rows that an earlier release split by another rule stay on their sides."""
    segmenter.facts[upgrade.SPLIT_FACT] = True
    if not workspace.last:
        return
    with contextlib.suppress(TtsrayError):  # a damaged file must not stop the run that mends it
        draws = upgrade.earlier_draws(StoredDataset(workspace.out, workspace.last))
        if len(draws):
            file = store_asset(workspace.out, upgrade.SPLIT_ASSET, parquet_bytes(draws))
            segmenter.assets[upgrade.SPLIT_ASSET] = file


def _record(node: Node, fingerprint: str, out: str) -> PartRecord:
    part = node.section.part
    with node.section.answering("failed to describe itself"):
        facts = part.stored_facts(node.files)
        files = part.stored_assets(node.files)
    assets = {name: store_asset(out, name, data) for name, data in files.items()}
    if isinstance(part, FittedStep):
        file = node.files[part.fitted_role]
        # One that was fitted here has its name already, by which the next run finds it.
        name = file.reference.removeprefix(f"{out}/") if file.reference.startswith(f"{out}/{FITTED}/") else None
        assets[part.fitted_name] = store_asset(out, part.fitted_name, file.path().read_bytes(), name)
    models = {role: ModelRecord(reference=file.reference, sha256=file.sha256) for role, file in node.files.items()}
    names = [column.name for column in node.outputs]
    return PartRecord(fingerprint=fingerprint, columns=names, models=models, assets=assets, facts=facts)
