"""Chatterbox's fine-tuning kit: the flat folder of ``.pt`` files that it trains on."""

import json

import pyarrow as pa

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.store import pt
from ttsray.targets.export.layout import Content, ExportLayout
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import load_named_rows, with_stored
from ttsray.targets.export.spool import tuples
from ttsray.targets.export.staging import StagedBatches, stage_bytes

_NEEDED = ("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens")


class ChatterboxLayout(ExportLayout):
    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        if missing := [name for name in _NEEDED if name not in self.dataset.columns]:
            lacks = f"{self.dataset.location} has no {' or '.join(missing)}"
            raise UsageError(f"{lacks}. Prepare it with the chatterbox recipe.")

    def plan(self) -> None:
        self._files = load_named_rows(self.request, "wanted")

    def write_files(self, due: pa.Table) -> StagedBatches:
        columns = pt.pt_columns(self.dataset)
        for files, values in with_stored(self.dataset, due, [column.name for column in columns]):
            staged = {}
            names_and_keys = tuples(files.select(["name", "key"]))
            for (name, key), row in zip(names_and_keys, pt.rows_of(values, columns), strict=True):
                staged[name] = stage_bytes(f"{self.to}/{name}", pt.clip_bytes(row, columns), key)
            yield staged

    def lists(self) -> dict[str, Content]:
        meta = pt.meta(self.dataset.info)
        return {pt.META_NAME: [json.dumps(meta)]} if meta else {}

    def report(self) -> list[str]:
        lines = [f"Wrote {counted(self._files, '.pt file')} to {self.to}."]
        kind = self.dataset.info.settings_of("speech_tokens")["kind"]
        if kind != "s3":
            lines.append(f"The speech tokens are of the kind {kind}, not s3. They do not suit Chatterbox's models.")
        present = sum(name.endswith(".pt") for name in storage.list_names(str(self.to)))
        if present > self._files:
            others = counted(present - self._files, "other .pt file")
            lines.append(f"The folder also holds {others}, which the trainer would read too.")
        is_turbo = bool(pt.meta(self.dataset.info))
        return [
            *lines,
            "",
            "In src/config.py of the fine-tuning kit, set these, and new_vocab_size to the tokenizer's size:",
            f"  preprocessed_dir = {str(self.to)!r}",
            "  preprocess = False",
            f"  is_turbo = {is_turbo}",
            "Download its models and train with:",
            "  python setup.py && python train.py",
        ]
