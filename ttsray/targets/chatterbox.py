"""Chatterbox's fine-tuning kit: the flat folder of ``.pt`` files that it trains on."""

from pathlib import Path

import pyarrow as pa

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.store import pt
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import Selection, selected_tables
from ttsray.targets.folder import ExportFolder

_NEEDED = ("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens")


def export(dataset: StoredDataset, selection: Selection, to: Path, models: str | None = None) -> list[str]:
    info, columns = dataset.info, pt.pt_columns(dataset)
    if missing := [name for name in _NEEDED if name not in dataset.columns]:
        raise UsageError(f"{dataset.location} has no {' or '.join(missing)}. Prepare it with the chatterbox recipe.")
    names = pt.file_names(pa.concat_tables(selected_tables(dataset, selection, ["id"]))["id"]).to_pylist()
    meta = [pt.META_NAME] if pt.meta(info) else []
    folder = ExportFolder(to, names + meta, dataset)
    folder.begin()
    start = 0
    for table in selected_tables(dataset, selection, [column.name for column in columns]):
        pt.write_clips(str(to), names[start : start + len(table)], table, columns)
        start += len(table)
    if meta:
        pt.write_meta(str(to), info)
    folder.finish()

    lines = [f"Wrote {counted(len(names), '.pt file')} to {to}."]
    if (kind := info.settings_of("speech_tokens")["kind"]) != "s3":
        lines.append(f"The speech tokens are of the kind {kind}, not s3. They do not suit Chatterbox's models.")
    if others := sum(path.name not in folder.names for path in to.glob("*.pt")):
        lines.append(f"The folder also holds {counted(others, 'other .pt file')}, which the trainer would read too.")
    return lines
