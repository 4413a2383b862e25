"""The row that every corpus format is read into, and the names that a dataset keeps for itself."""

import pyarrow as pa

from ttsray.core import conventions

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

LABELS = ("text", "speaker", "language")
"""A step may make these in the source's place."""

LANGUAGE_CODE = "_language"
"""For the steps that read it: Whisper's code of a clip's language, as far as its label, its text or its recording tell.
A label that has no such code stands as it is."""

HEARD_LANGUAGE = "asr_language"
"""The code of the language in which the recogniser wrote a clip down."""

LANGUAGE_GUESSES = "asr_language_guesses"
"""The languages that the recogniser takes a clip for, with their probabilities, as in ``zh:0.912 en:0.05``."""

SCRIPT = "_script"
"""For the steps that read it: the script of Chinese that a clip's label asks for, ``Hans`` or ``Hant``, or null."""

RECORDING_S = "recording_s"
"""Where clips have it, the length of their recording: all of it that is in no clip is pause."""

VOICE = "voice"
"""Where the segmenter tells voices apart, the label of a clip's."""

SOURCE_ROW = "_source_row"
"""In a block of clips, it tells the recordings apart."""

STAMPS = ("audio_stamp", "row_stamp")

ROW_COLUMNS = frozenset({*ROW_SCHEMA.names, *STAMPS, "recording", "file_stamp"})
"""The names that the engine gives to a row's own fields."""

RESERVED_COLUMNS = ROW_COLUMNS | {*conventions.MEASURES, *conventions.PT_ORDER}
"""A source's column with one of these names, or one that starts with ``_``, is carried as ``source_<name>``."""

READ_ERROR = "read_error"
"""The reason for a failure that may pass, such as a network fault."""

CUT_SHORT = "is cut short"
"""In the detail of a file that is rejected as ``audio_unreadable`` because its end is missing."""

CHANNELS_CANCEL = "channels_cancel"
OUT_OF_MEMORY = "out_of_memory"
WORKER_CRASH = "worker_crash"
DROPPED = "dropped"

PASSING = (READ_ERROR, "audio_missing", OUT_OF_MEMORY)
"""Reasons that say nothing lasting about a row. They are never remembered for the next run."""

PROOFREAD = "_is_proofread"
"""In a block of clips, whether the user corrected the text of one that was kept. No rule about texts takes it out."""
TEXT_RULES = ("text_mismatch", "no_words", "repeated_text", "invented_text", "low_confidence")


def correction_of(label: str) -> str:
    """The column with the user's correction. It is stored where a step makes the label."""
    return f"_corrected_{label}"


def original_of(label: str) -> str:
    """What the step made for a corrected row, so that the correction can be taken back with no step run."""
    return f"_made_{label}"
