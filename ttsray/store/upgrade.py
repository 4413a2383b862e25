"""What earlier releases stored differently, and how it is read today. Nothing here rewrites a dataset.

Release 818972a, the first, declared no columns, kept no fingerprint for the measures, and did not note which part of a
recipe rejected a clip.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ttsray.core import conventions, storage
from ttsray.core.columns import Column
from ttsray.core.database import Database
from ttsray.core.digest import digest
from ttsray.core.hashes import as_fractions, hashed
from ttsray.core.rows import CHANNELS_CANCEL, CUT_SHORT, LANGUAGE_CODE
from ttsray.core.tables import Cells, with_columns
from ttsray.text.languages import codes_of

if TYPE_CHECKING:
    from ttsray.store.dataset import DatasetInfo, StoredDataset

FIRST_AUDIO_SECTIONS = ("audio", "speaker", "speech", "pitch", "energy")
"""The sections that could reject a clip's audio in the first release."""

FIRST_RETRIED = ("audio_unreadable",)
"""Its rejections for these reasons are forgotten, since later decoders read more."""

FIRST_PT_MEMO = ["name", "stamp"]
"""The columns of its memo of ``.pt`` files. Such a memo says only which files are ours."""

_FIRST_MEASURES = "630fa650f359e8d2bf2767fc"
"""The measures' own fingerprint in the first release, which stored them under the segmenter's."""

SPLIT_FACT, SPLIT_ASSET = "split_by_row", "split.parquet"
"""Of the section ``audio``, where rows are parts of recordings: the fact of today's rule, and ``earlier_draws``."""

_EARLIER_CUTS = {"sentence_pause_s": "0.7", "sentence_model": "null"}

_DRAWS = pa.schema({"audio": pa.uint64(), "draw": pa.float64()})
_SLICES = pa.schema({"audio": "uint64", "name": "string", "draw": "float64", "recording": "uint64", "at_s": "float64"})


def declare_columns(columns: Sequence[Column], info: "DatasetInfo") -> list[Column]:
    """What the first release would have declared, from a column's type and the facts in ``dataset.json``."""
    return conventions.complete([_from_facts(column, info) for column in columns])


def implied_measures(segmenter_fingerprint: str) -> str:
    """The measures' fingerprint, for a shard that has the segmenter's and not theirs."""
    return digest(_FIRST_MEASURES, segmenter_fingerprint)


def first_audio_scope(segmenter_settings: Mapping[str, Any], fingerprints: Sequence[str]) -> str:
    """The scope of the first release's rejections, from the fingerprints of ``FIRST_AUDIO_SECTIONS``."""
    return digest(segmenter_settings, list(fingerprints))


def was_misread(revisions: Cells) -> pa.Array:
    """Whether an earlier release read other samples from each file. What it made of them must be made again."""
    return pc.greater(revisions.fill_null(0), 0)


def was_wrongly_kept(reasons: Cells, details: Cells) -> Cells:
    """Whether each rejection is of a kind of file that an earlier release kept."""
    return pc.or_kleene(pc.equal(reasons, CHANNELS_CANCEL), pc.match_substring(details, CUT_SHORT))


def with_language_codes(rows: pa.Table, *, are_recordings: bool) -> pa.Table:
    """Release bed3f8d gave Whisper each row's label. A recording's may have been a guess, so that counts as none."""
    if LANGUAGE_CODE in rows.column_names or "language" not in rows.column_names:
        return rows
    codes = pa.nulls(len(rows), pa.string()) if are_recordings else codes_of(rows["language"])
    return with_columns(rows, **{LANGUAGE_CODE: codes})


def todays_settings(settings: Sequence[str], recipe: Mapping[str, Any]) -> list[str]:
    """Of a stored command. Release bed3f8d had a second Whisper, to tell the language of a recording.

    It also cut recordings by pauses alone, and in shorter ones. Its datasets go on doing so, and keep their clips.
    """
    settings = [setting for setting in settings if not setting.startswith("audio.language_model=")]
    audio = recipe.get("audio") or {}
    if audio.get("kind") == "speech":
        settings += [f"audio.{key}={value}" for key, value in _EARLIER_CUTS.items() if key not in audio]
    return settings


def read_as_today(
    read: Callable[[list[str] | None], pa.Table], columns: Sequence[str] | None, info: "DatasetInfo"
) -> pa.Table:
    """Release bed3f8d stored a ``cer`` of 0 for text that nobody checked, and other datasets carried it on."""
    is_of_matching = "text_source" in info.carried_columns or info.section_of("text_source")
    has_both = is_of_matching and info.section_of("text_source") == info.section_of("cer")
    wanted = None if columns is None else list(columns)
    if not has_both or (wanted is not None and "cer" not in wanted):
        return read(wanted)
    table = read(wanted and list(dict.fromkeys([*wanted, "text_source"])))
    if "cer" in table.column_names and table["text_source"].type == pa.string():
        is_unchecked = pc.equal(table["text_source"], "asr").fill_null(False)
        table = with_columns(table, cer=pc.if_else(is_unchecked, None, table["cer"]))
    return table if wanted is None or "text_source" in wanted else table.drop_columns("text_source")


def flags_stamp_as_today(
    found: dict[bytes, bytes], wanted: Mapping[bytes, bytes], info: "DatasetInfo"
) -> dict[bytes, bytes]:
    """The first release's ``flags.parquet`` names no settings. It was made with those that the dataset has."""
    return {b"settings": wanted[b"settings"]} | found if info.command is None else found


def may_hold_cancelled(last: "DatasetInfo | None", has_foreign_memo: bool) -> bool:
    """Whether stored rows may be the hiss of channels that cancel, which the first release kept.

    No header shows that, so such files are decoded once, and the memo of cuts keeps the verdict. The rows may return
    from the attic, so that is done again whenever the memo starts afresh.
    """
    return last is not None and has_foreign_memo


def earlier_draws(dataset: "StoredDataset") -> pa.Table:
    """The numbers by which release 0.1.0 split the parts of recordings, in order of the ``hashed`` audio.

    It drew once for each minute of a recording, so a row's side depended on its neighbours. Saved states and trained
    models rely on those sides. They are worked out as then until a run stores them, and hold from there on.
    """
    segmenter = dataset.info.parts.get("audio")
    if segmenter and SPLIT_ASSET in segmenter.assets:
        return pq.read_table(pa.BufferReader(storage.read_bytes(dataset.check(segmenter.assets[SPLIT_ASSET]))))
    if not segmenter or SPLIT_FACT in segmenter.facts or not {"recording", "start_s"} <= set(dataset.schema().names):
        return _DRAWS.empty_table()

    def slices() -> Iterator[pa.Table]:
        for rows in dataset.tables(["audio_hash", "recording", "start_s"]):
            audio, start_s = hashed(rows["audio_hash"]), rows["start_s"].fill_null(0)
            columns = [audio, rows["audio_hash"], as_fractions(audio), hashed(rows["recording"]), start_s]
            yield pa.table(columns, names=_SLICES.names)

    with Database() as database:
        database.load("slices", _SLICES, slices())
        database.create("starts", "SELECT recording, min(at_s) AS first_s FROM slices GROUP BY recording")
        with_minutes = (
            "SELECT slices.*, floor((at_s - first_s) / 60) AS minute FROM slices JOIN starts USING (recording)"
        )
        database.create("slices", with_minutes)
        database.create("minutes", "SELECT recording, minute, arg_min(draw, name) AS draw FROM slices GROUP BY ALL")
        database.create("drawn", "SELECT audio, minutes.draw FROM slices JOIN minutes USING (recording, minute)")
        # Audio that lay on both sides went to training.
        database.create("drawn", "SELECT audio, max(draw) AS draw FROM drawn GROUP BY audio")
        return database.table("FROM drawn ORDER BY audio")


def _from_facts(column: Column, info: "DatasetInfo") -> Column:
    name = column.name
    facts: Mapping[str, Any] = next((part.facts for part in info.parts.values() if name in part.columns), {})
    vocab_size, pad_id = info.vocab_sizes.get(name), info.pad_ids.get(name)
    special = [facts[key] for key in ("start_token", "stop_token") if key in facts]
    if vocab_size and pad_id == vocab_size - 1:  # a pad id of its own follows the codes
        special.append(pad_id)
    rates = conventions.FRAMES_PER_S | {"waveform": (info.recipe.get("audio") or {}).get("sample_rate")}
    return replace(
        column,
        vocab_size=vocab_size,
        pad_id=pad_id,
        special_ids=tuple(special),
        frames_per_s=rates.get(name),
        pt_dtype=facts.get("pt_dtype", "int64"),
    )
