"""ttts: the JSON Lines file and the code files that its datasets read.

ttts looks for a clip's codes at its ``path`` plus a suffix. So that the corpus stays untouched, each ``path`` lies in
the export, as a link to the audio.
"""

import io
import json
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa
import torch

from ttsray.core import storage
from ttsray.core.digest import digest
from ttsray.core.errors import UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.wording import counted
from ttsray.steps.speech.melvq import SUFFIXES
from ttsray.steps.text.cleaning import PINYIN_COLUMN, clean_table
from ttsray.store.dataset import StoredDataset
from ttsray.targets.export.commands import checkout
from ttsray.targets.export.derived import MEL_SUFFIX, TTTS_CLIPS
from ttsray.targets.export.layout import Content, ExportLayout
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import PLACE, load_named_rows, with_stored
from ttsray.targets.export.spool import Spool, load_rows, tuples
from ttsray.targets.export.staging import StagedBatches, stage_bytes, stage_link
from ttsray.text.words import SPOKEN_TEXT

LIST_NAME = "data.jsonl"
TOKENIZER_NAME = "gpt_tts_tokenizer.json"

_CLIPS = pa.schema(
    [
        *PLACE,
        ("path", pa.string()),  # in the export
        ("codes_key", pa.string()),
        ("audio", pa.string()),  # null unless the clip is a whole local file
        ("audio_key", pa.string()),
        ("corpus_mel", pa.string()),  # current, outdated, or null for none
        ("has_own_mel", pa.bool_()),
    ]
)


class TttsLayout(ExportLayout):
    index = LIST_NAME

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        info = self.dataset.info
        self._columns, self._tokenizer = self.dataset.schema().names, info.settings_of("text_tokens")
        if "speech_tokens" not in self._columns or not self._tokenizer:
            location = self.dataset.location
            raise UsageError(f"ttts needs text and speech tokens, and {location} lacks them. Use the ttts recipe.")
        speech = info.settings_of("speech_tokens")
        self._branch = speech.get("branch", "master") if speech["kind"] == "melvq" else "master"
        self._is_voice_bpe = self._tokenizer["kind"] == "voice_bpe"

    def plan(self) -> None:
        """A spectrogram beside the audio is linked, unless ttts has written one into the export."""
        load_rows(self.database, "clips", _CLIPS, self._clips())
        self.database.create(
            "wanted",
            """SELECT path || $codes AS name, codes_key AS key, NULL AS target, shard, row FROM clips
            UNION ALL SELECT path, audio_key, audio, shard, row FROM clips WHERE audio IS NOT NULL
            UNION ALL SELECT path || $mel, audio_key, audio || $mel, shard, row FROM clips
                WHERE corpus_mel = 'current' AND (NOT has_own_mel OR path || $mel IN (FROM earlier))""",
            codes=SUFFIXES[self._branch],
            mel=MEL_SUFFIX,
        )

    def write_files(self, due: pa.Table) -> StagedBatches:
        for files, values in with_stored(self.dataset, due, ["speech_tokens"]):
            staged = {}
            own = tuples(files.select(["name", "key", "target"]))
            for (name, key, target), codes in zip(own, values["speech_tokens"], strict=True):
                if target:
                    staged[name] = stage_link(f"{self.to}/{name}", target, key)
                else:
                    staged[name] = stage_bytes(f"{self.to}/{name}", self._saved(codes.as_py()), key)
            yield staged

    def lists(self) -> dict[str, Content]:
        lists: dict[str, Content] = {TOKENIZER_NAME: self._write_tokenizer} if self._is_voice_bpe else {}
        return lists | {LIST_NAME: self._lines()}

    def report(self) -> list[str]:
        clips = Spool(self.database, "SELECT path, audio, corpus_mel FROM clips")
        unlinked = no_mel = outdated = 0
        for path, audio, corpus_mel in clips:
            unlinked += audio is None
            if not os.path.exists(f"{self.to}/{path}{MEL_SUFFIX}"):
                no_mel += 1
                outdated += corpus_mel == "outdated"
        lines = [f"Wrote {counted(len(clips), 'clip')} to {self.to / LIST_NAME}."]
        lines += _warnings(self.dataset, self._branch, unlinked, no_mel)
        if outdated:
            lines.append(f"For {outdated:,} of them, the one in the corpus is older than its audio, and is not linked.")
        return [*lines, "", *self._training_steps()]

    def _training_steps(self) -> list[str]:
        lines = [
            "Install ttts:",
            checkout("adelacvg/ttts", "--branch", self._branch),
            "  pip install -e .",
            'In ttts/gpt/config.json, set this under "dataset":',
            f'  "path": {json.dumps(str(self.to / LIST_NAME))}',
        ]
        if self._is_voice_bpe:
            lines += ["In ttts/gpt/dataset.py, give VoiceBpeTokenizer this file:", f"  {self.to / TOKENIZER_NAME}"]
        return [*lines, "Train its GPT with:", "  accelerate launch ttts/gpt/train.py"]

    def _clips(self) -> Iterator[tuple[object, ...]]:
        sound = "audio_hash" if "audio_hash" in self._columns else "duration_s"
        load_named_rows(self.request, "named", [*AUDIO_REF_COLUMNS, sound])
        query = f"SELECT shard, row, name, key, {sound}, {', '.join(AUDIO_REF_COLUMNS)} FROM named"
        for shard, row, name, key, sound_value, audio, *span in Spool(self.database, query):
            is_whole = all(value is None for value in span) and os.path.isfile(audio)
            extension = re.search(r"\.\w{1,5}$", audio) if is_whole else None
            path = f"{TTTS_CLIPS}/{name.removesuffix('.pt')}{extension[0] if extension else '.wav'}"
            if is_whole:
                has_own_mel = os.path.lexists(f"{self.to}/{path}{MEL_SUFFIX}")
                yield shard, row, path, key, audio, digest(audio, sound_value), _corpus_mel(audio), has_own_mel
            else:
                yield shard, row, path, key, None, None, None, None

    def _saved(self, codes: list[int]) -> bytes:
        """Each branch misreads the other's nesting without an error."""
        buffer = io.BytesIO()
        torch.save([codes] if self._branch == "master" else codes, buffer)
        return buffer.getvalue()

    def _write_tokenizer(self, file: BinaryIO) -> None:
        asset = self.dataset.info.part_of("text_tokens").assets["tokenizer.json"]
        file.write(storage.read_bytes(self.dataset.check(asset)))

    def _lines(self) -> Iterator[str]:
        # ttts turns the text into pinyin itself. Any other cleaning has to be done for it.
        is_cleaned = self._is_voice_bpe and list(self._tokenizer["clean"]) != ["pinyin"]
        steps = self._tokenizer["clean"] if is_cleaned else []
        spoken = [] if self._tokenizer.get("as_written") else [SPOKEN_TEXT]
        columns = [name for name in ("text", *spoken, "language", PINYIN_COLUMN) if name in self._columns]
        for table in Spool(self.database, "SELECT shard, row, path FROM clips ORDER BY shard, row").tables():
            for clips, texts in with_stored(self.dataset, table, columns):
                for path, text in zip(clips["path"].to_pylist(), clean_table(texts, steps), strict=True):
                    # Escaped to ASCII: ttts reads the list in the locale's encoding, and splits it at U+2028 too.
                    yield json.dumps({"path": str(self.to / path), "text": text}) + "\n"


def _corpus_mel(audio: str) -> str | None:
    """A spectrogram that is older than its audio was made from other sound."""
    if not os.path.isfile(audio + MEL_SUFFIX):
        return None
    return "current" if os.stat(audio + MEL_SUFFIX).st_mtime_ns >= os.stat(audio).st_mtime_ns else "outdated"


def _warnings(dataset: StoredDataset, branch: str, unlinked: int, no_mel: int) -> list[str]:
    info, warnings = dataset.info, []
    speech, text = (info.settings_of(column)["kind"] for column in ("speech_tokens", "text_tokens"))
    if speech != "melvq":
        ids = info.vocab_sizes.get("speech_tokens")
        size = f" ({ids:,} ids)" if ids else ""
        warnings.append(f"The codes are {speech} tokens{size}. They do not suit ttts's released models.")
    if text != "voice_bpe":
        warnings.append(f"ttts tokenizes the text with its own voice BPE, so the dataset's {text} ids are not used.")
    if unlinked:
        warnings.append(
            f"No audio is linked for {counted(unlinked, 'clip')} (part of a file, remote or gone). "
            + ("Only the CLVP trainer does without it." if branch == "master" else "The v2 trainers need it.")
        )
    if no_mel:
        trainers = "GPT and diffusion trainers need" if branch == "master" else "diffusion trainer needs"
        warnings.append(
            f"There is no {MEL_SUFFIX} file for {counted(no_mel, 'clip')}, which the {trainers}. "
            f"Run ttts/prepare/mel_extract.py's process_mel on each path in {LIST_NAME}."
        )
    return warnings
