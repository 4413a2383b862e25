"""Chatterbox's fine-tuning kit: the flat folder of ``.pt`` files that it trains on, and its batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import torch

from ttsray.core.errors import UsageError
from ttsray.core.wording import counted
from ttsray.store import pt
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import Selection, selected_tables
from ttsray.targets.folder import ExportFolder
from ttsray.train.collate import Item, for_sending, pad_rows, take_columns

_NEEDED = ("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens")
_START_TEXT = 255
_STOP_TEXT = 0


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


@dataclass(frozen=True, kw_only=True)
class ChatterboxCollator:
    """The batch of the Chatterbox fine-tuning kit: cut to its limits, text between its start and stop ids, 0 as pad.

    With probability ``conditioning_dropout`` (the kit uses 0.2), an item's embedding becomes zeros and its prompt the
    single token 0. The draw comes from torch's global generator. ``turbo`` adds ``prompt_lens``.
    """

    turbo: bool = False
    conditioning_dropout: float = 0.0
    max_text_len: int = 256
    max_speech_len: int = 850

    def __post_init__(self) -> None:
        if not 0 <= self.conditioning_dropout <= 1:
            raise UsageError(f"conditioning_dropout={self.conditioning_dropout} must lie between 0 and 1.")
        if self.max_text_len < 3 or self.max_speech_len < 1:
            raise UsageError(
                f"max_text_len={self.max_text_len} and max_speech_len={self.max_speech_len} leave no tokens. "
                "Give at least 3 and 1."
            )

    def __call__(self, items: Sequence[Item | None]) -> dict[str, torch.Tensor]:
        names = ("text_tokens", "speech_tokens", "speaker_emb", "prompt_tokens")
        texts, speeches, embeddings, prompts = take_columns(items, names, type(self).__name__)
        if not texts:
            return {}
        if self.conditioning_dropout:
            for row in (torch.rand(len(texts)) < self.conditioning_dropout).nonzero().flatten().tolist():
                embeddings[row] = torch.zeros_like(embeddings[row])
                prompts[row] = prompts[row].new_zeros(1)
        start, stop = torch.tensor([_START_TEXT]), torch.tensor([_STOP_TEXT])
        text, text_lengths = pad_rows([torch.cat([start, ids[: self.max_text_len - 2], stop]) for ids in texts], 0)
        speech, speech_lengths = pad_rows([ids[: self.max_speech_len] for ids in speeches], 0)
        prompt, prompt_lengths = pad_rows(prompts, 0)
        batch = {
            "text_tokens": text,
            "text_token_lens": text_lengths,
            "speech_tokens": speech,
            "speech_token_lens": speech_lengths,
            "speaker_emb": torch.stack(embeddings),
            "prompt_tokens": prompt,
        }
        return for_sending(batch | {"prompt_lens": prompt_lengths} if self.turbo else batch)
