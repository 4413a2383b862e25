"""The column names of the first release, which stored no declarations, and what readers took each to mean.

Datasets, trainers and recipe files rely on them, so a column of such a name keeps that meaning whichever step makes
it. No name is ever added: a new step declares what it makes.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ttsray.core.columns import Column, Role

PT_ORDER = (
    *("speech_tokens", "speaker_emb", "prompt_tokens", "text_tokens"),
    *("waveform", "content", "pitch_hz", "pitch_coarse", "energy", "speaker_id"),
)
MEASURES = (
    *("duration_s", "sample_rate", "peak", "rms_db", "clipped_share", "audio_hash"),
    *("leading_silence_s", "trailing_silence_s", "speaking_s", "lost_chars"),
)
LIMITED = ("text_tokens", "speech_tokens")
"""``limits`` takes these keys in any recipe, even one that makes no such column."""

FRAMES_PER_S: dict[str, float | None] = {"content": 50, "pitch_hz": 100, "pitch_coarse": 100, "energy": 100}

SECTIONS = ("text", "speech", "speaker", "pitch", "energy")
"""These sections' columns are stored first, in this order. The sections can be turned off in any recipe."""

_ROLES: dict[str, Role] = {"prompt_tokens": "prompt", "speaker_emb": "voice", **dict.fromkeys(MEASURES, "measure")}
_LENGTHS = ("speech_tokens", "content")


def complete(columns: Sequence[Column]) -> list[Column]:
    """Add what the names imply. A column that is declared to be the length goes before the usual ones."""
    varying = {column.name for column in columns if column.frame_axis is not None}
    declared = [column.name for column in columns if column.is_length]
    length = next((name for name in (*declared, *_LENGTHS) if name in varying), None)

    def role(column: Column) -> Role:
        implied = _ROLES.get(column.name, "value") if column.role == "value" else column.role
        return "prompt" if implied == "voice" and not column.is_vector else implied

    return [replace(column, role=role(column), is_length=column.name == length) for column in columns]


def length_scale(length: Column, names: Collection[str]) -> int:
    """Beside a waveform, content is counted in the 10 ms frames that converters stretch it to."""
    return 2 if length.name == "content" and "waveform" in names else 1
