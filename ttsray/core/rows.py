"""The row that every corpus format is read into, and the names that a dataset keeps for itself."""

import pyarrow as pa

ROW_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "audio": pa.string(),  # as the source wrote it; an absolute path or URI once located
        "audio_member": pa.string(),  # where the clip lies inside a tar or Parquet file, else null
        "start_s": pa.float64(),  # null: from the start of the file
        "end_s": pa.float64(),  # null: to its end
        "channel": pa.int32(),  # null: the mean of all channels
        "text": pa.string(),
        "speaker": pa.string(),
        "language": pa.string(),
        "source": pa.string(),
        "line": pa.int64(),
        "reason": pa.string(),  # null: usable so far
        "detail": pa.string(),
    }
)
"""A source's other columns follow these, and are carried through to the dataset."""

AUDIO_REF_COLUMNS = ("audio", "audio_member", "start_s", "end_s", "channel")

REJECTED_COLUMNS = ("id", "source", "line", "reason", "detail")

RESERVED_COLUMNS = frozenset(
    {
        *ROW_SCHEMA.names,
        *("duration_s", "recording", "audio_stamp", "row_stamp", "file_stamp"),
        *("sample_rate", "peak", "rms_db", "clipped_share", "audio_hash"),
        *("leading_silence_s", "trailing_silence_s", "speaking_s"),
        *("text_tokens", "lost_chars", "speech_tokens", "prompt_tokens", "speaker_emb", "speaker_id"),
        *("waveform", "content", "pitch_hz", "pitch_coarse", "energy"),
    }
)
"""A source's column with one of these names, or one that starts with ``_``, is carried as ``source_<name>``."""

READ_ERROR = "read_error"
"""The reason for a failure that may pass, such as a network fault. Such rows are tried again on the next run."""
