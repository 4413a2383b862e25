"""Small datasets to stream."""

import numpy as np
import pyarrow as pa

from tests.datasets import write_dataset
from tests.token_data import token_row
from ttsray.core.arrays import to_column
from ttsray.core.columns import Column
from ttsray.train import SpeechDataset

ROWS = [token_row(number) | {"speaker": f"speaker{number // 5}", "number": number} for number in range(600)]
BY_ID = {row["id"]: row for row in ROWS}
COLUMNS = ["id", "speaker", "speech_tokens", "prompt_tokens", "speaker_emb"]
LIMIT_GB = 3e-5


SECONDS = np.random.default_rng(0).integers(5_000, 220_500, 1500) / 22_050


def write_codes(out, seconds, frames, rate):
    column = Column("speech_codes", "int16", (8, None), frames_per_s=rate, is_length=True)
    codes = [np.random.default_rng(number).integers(0, 2048, (8, n), np.int16) for number, n in enumerate(frames)]
    ids = [f"{number:05}" for number in range(len(frames))]
    table = pa.table({"id": ids, "duration_s": seconds, "speech_codes": to_column(codes, column.type)})
    return write_dataset(out, table, shard_rows=100, columns=[column])


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def streamed(out, **options):
    return SpeechDataset(out, **{"columns": COLUMNS, "cache_gb": LIMIT_GB} | options)


def ids_of(steps):
    return [id for step in steps for batch in step for id in batch["id"]]


def drawn(steps):
    return [[(batch["id"], batch.get("prompt_id")) for batch in step] for step in steps]
