"""Small token datasets whose values can be told from a row's number."""

import numpy as np
import pyarrow as pa

from tests.datasets import write_dataset

VOCAB_SIZES = {"text_tokens": 30, "speech_tokens": 50, "prompt_tokens": 50}


def token_row(number, speakers=4):
    speech = [(number + 3 * step) % 50 for step in range(5 + number * 7 % 23)]
    return {
        "id": f"clip{number:05}",
        "audio": f"/corpus/{number}.wav",
        "text": f"sentence {number}",
        "speaker": f"speaker{number % speakers}",
        "language": "en",
        "duration_s": len(speech) / 25,
        "text_tokens": [1 + (number + step) % 29 for step in range(2 + number % 5)],
        "speech_tokens": speech,
        "prompt_tokens": speech[: 2 + number % 3],
        "speaker_emb": [float(number), *np.eye(7)[number % speakers % 7].tolist()],
        "audio_hash": f"hash{number}",
        "gender": "female" if number % 2 else "male",
        "row_stamp": "stamp",
    }


def token_table(rows):
    tokens = dict.fromkeys(VOCAB_SIZES, pa.list_(pa.int32()))
    types = tokens | {"speaker_emb": pa.list_(pa.float32(), 8), "speaker": pa.string()}
    return pa.table({name: pa.array([row[name] for row in rows], types.get(name)) for name in rows[0]})


def write_tokens(out, rows, **options):
    info = {"vocab_sizes": VOCAB_SIZES, "pad_ids": VOCAB_SIZES, "carried_columns": ["gender"], "shard_rows": 7}
    return write_dataset(out, token_table(rows), **info | options)
