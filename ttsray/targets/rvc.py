"""The experiment folders that RVC and Applio train from."""

import functools
import io
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import to_rows
from ttsray.core.errors import UsageError
from ttsray.nets.shapes import RATE as FEATURE_RATE
from ttsray.recipes.graph import find_files
from ttsray.recipes.node import Node
from ttsray.recipes.section import Section
from ttsray.steps.segmenter import Sound
from ttsray.steps.segmenters.slices import RVC_CLIPS_S, RVC_RATES, Slices
from ttsray.steps.step import Step
from ttsray.store.dataset import StoredDataset
from ttsray.targets.export.commands import quoted
from ttsray.targets.export.layout import Content, ExportLayout
from ttsray.targets.export.record import RecordFields
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.rows import PLACE, read_selected, with_stored
from ttsray.targets.export.spool import Spool, load_rows, tuples
from ttsray.targets.export.staging import StagedBatches, stage_bytes
from ttsray.train.rvc.filelist import read_json_object
from ttsray.train.rvc.spectrogram import FRAMINGS

LIST_NAME = "filelist.txt"

_COPY_16K = "16k"
"""Beside the stored columns: the waveform at the rate of the features."""
_LENGTHS = f"{RVC_CLIPS_S[0]} to {RVC_CLIPS_S[1]} s"
_MUTE_S = 3
_MUTE_ROWS = 2
_STOCK_SPEAKERS = 109
_RATE_KEYS = ("sample_rate", "sampling_rate")  # Applio and its forks read the first, RVC the second
_CLIP_COLUMNS = ("id", "recording", "start_s", "speaker_id", "duration_s")
_FILES = pa.schema([*PLACE, ("name", pa.string()), ("key", pa.string()), ("kind", pa.string())])


class _ExperimentLayout(ExportLayout):
    index = LIST_NAME  # clips are numbered, so a name may pass to another speaker's clip

    trainer: ClassVar[str]
    repository: ClassVar[str]
    folder_16k: ClassVar[str]
    clip_name: ClassVar[str]
    """In SQL, from ``speaker_id``, ``recording_number`` and ``clip_number``."""

    many_speakers: ClassVar[str]
    """What to do about more speakers than stock models hold."""

    mutes_per_speaker: ClassVar[bool]

    starts_config: ClassVar[bool]
    """Whether to write a ``config.json`` where there is none. RVC would take it for a whole one."""

    folders: dict[str, str]
    """By column, in the order of the file list's fields."""

    mute_wav: str
    stock_config: str
    """In the trainer's checkout."""

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        self.rate, self.width, self.stored = _describe(self.dataset)
        info = self.dataset.info
        self._model = info.settings_of("content")["model"]
        self._is_contentvec = info.part_of("content").facts["usual"]
        for bad in ("|", "\\", "\n", "\r", ".wav"):
            if bad in str(self.to):
                raise UsageError(f"The trainers cannot read from a folder with {bad!r} in its path. Rename {self.to}.")

    def plan(self) -> None:
        database = self.database
        self._config = read_json_object(self.to / "config.json")
        self._model_info = read_json_object(self.to / "model_info.json")
        self._silence = _encode_silence(self.dataset, self.rate, self.request.models)
        schema = pa.schema([*map(self.dataset.schema().field, _CLIP_COLUMNS), *PLACE, ("key", pa.string())])
        rows = read_selected(self.dataset, self.request.selected.keep, _CLIP_COLUMNS)
        selected = database.load("clips", schema, rows)
        kept = "FROM clips WHERE duration_s BETWEEN $shortest AND $longest"
        self._dropped = selected - database.create("clips", kept, shortest=RVC_CLIPS_S[0], longest=RVC_CLIPS_S[1])
        if self._dropped == selected:
            raise UsageError(f"No clip is {_LENGTHS} long, as {self.trainer} needs. Prepare with audio.trainer=rvc.")
        database.create(
            "clips",
            f"""SELECT *, {self.clip_name} AS name FROM (
                SELECT *, dense_rank() OVER (ORDER BY recording) - 1 AS recording_number,
                    row_number() OVER (PARTITION BY recording ORDER BY start_s, shard, row) - 1 AS clip_number
                FROM clips)""",
        )
        self.speaker_ids = [id for (id,) in database.rows("SELECT DISTINCT speaker_id FROM clips ORDER BY speaker_id")]
        self._speaker_count = max(len(self.dataset.info.speakers), self.speaker_ids[-1] + 1)
        load_rows(database, "wanted", _FILES, self._wanted())

    def write_files(self, due: pa.Table) -> StagedBatches:
        for files, values in with_stored(self.dataset, due, list(self.folders), rows_at_once=32):
            columns = {column: to_rows(values[column]) for column in self.folders}
            staged = {}
            for number, (name, key, kind) in enumerate(tuples(files.select(["name", "key", "kind"]))):
                arrays = {column: rows[number] for column, rows in columns.items()}
                staged[name] = stage_bytes(f"{self.to}/{name}", _file_bytes(arrays, kind, self.rate), key)
            yield staged

    def after_files(self) -> None:
        """These two files are the trainer's. Only some of their fields are set, and no export removes them."""
        self._earlier_rate = _update_data_block(self._config, self.rate)
        if self.starts_config or (self.to / "config.json").exists():
            _write_json(self.to / "config.json", self._config)
        embedder = "contentvec" if self._is_contentvec else self._model
        ours = {"embedder_model": embedder, "speakers_id": self._speaker_count}
        _write_json(self.to / "model_info.json", self._model_info | ours)

    def lists(self) -> dict[str, Content]:
        lists: dict[str, Content] = {}
        for kind, name in self._mute_files().items():
            lists[name] = functools.partial(self._write_mute, kind)
        return lists | {LIST_NAME: self._lines()}

    def record(self) -> RecordFields:
        clips = Spool(self.database, "SELECT name, id FROM clips ORDER BY id")
        return {"speakers": self.dataset.info.speakers, "clips": clips}

    def report(self) -> list[str]:
        trainer, rate = self.trainer, self.rate
        clips = self.database.value("SELECT count(*) FROM clips")
        lines = [f"Wrote {clips:,} clips and {len(self._mute_speakers()):,} mute rows for {trainer} to {self.to}."]
        if self._dropped:
            lines.append(f"Left out the {self._dropped:,} clips that are not {_LENGTHS} long, which {trainer} drops.")
        if not self._is_contentvec:
            lines.append(
                f"The content features come from {self._model}, not from ContentVec. They do not suit pretrained "
                f"{trainer} models, and a model trained on them needs that same encoder to convert a voice."
            )
        if self._has_whole_config and self._earlier_rate not in (None, rate):
            lines.append(
                f"config.json was for {self._earlier_rate} Hz. Its train and model blocks must now suit {rate} Hz."
            )
        if self._speaker_count > _STOCK_SPEAKERS:
            advice = self.many_speakers.format(count=self._speaker_count)
            lines.append(f"Stock models hold {_STOCK_SPEAKERS} speakers. {advice}")
        return lines

    @property
    def _has_whole_config(self) -> bool:
        return {"train", "model"} <= self._config.keys()

    def _steps(self, settings: str) -> list[str]:
        """Both trainers seek an experiment in their folder ``logs``."""
        steps = []
        if self.to.parent.name != "logs":
            steps.append(f"  mkdir -p logs && ln -sfT {quoted(self.to)} logs/{quoted(self.to.name)}")
        if not self._has_whole_config:
            steps.append(f"  cp {self.stock_config} {quoted(self.to / 'config.json')}")
        return [
            "",
            f"Install {self.trainer} and its pretrained models as https://github.com/{self.repository} says.",
            *(["In its folder, run:", *steps] if steps else []),
            f"In its training tab, give the name {self.to.name}, {settings}.",
            "Skip preprocessing and feature extraction. Train the model, and then its index.",
        ]

    def _clip_files(self, name: str) -> dict[str, str]:
        """By what they hold."""
        suffixes = {"waveform": ".wav", "content": ".npy"}
        files = {
            column: f"{folder}/{name}{suffixes.get(column, '.wav.npy')}" for column, folder in self.folders.items()
        }
        return files | {_COPY_16K: f"{self.folder_16k}/{name}.wav"}

    def _mute_files(self) -> dict[str, str]:
        files = self._clip_files("mute") | {"waveform": f"{self.folders['waveform']}/{self.mute_wav}"}
        return {kind: f"mute/{name}" for kind, name in files.items()}

    def _mute_speakers(self) -> list[int]:
        return (self.speaker_ids if self.mutes_per_speaker else self.speaker_ids[:1]) * _MUTE_ROWS

    def _write_mute(self, kind: str, file: BinaryIO) -> None:
        file.write(_file_bytes(self._silence, kind, self.rate))

    def _wanted(self) -> Iterator[tuple[int, int, str, str, str]]:
        for shard, row, clip_name, key in Spool(self.database, "SELECT shard, row, name, key FROM clips"):
            for kind, name in self._clip_files(clip_name).items():
                yield shard, row, name, key, kind

    def _lines(self) -> Iterator[str]:
        """In order of id, as ``RVCDataset`` has them. A blank last line would crash the trainers."""
        clips = Spool(self.database, "SELECT name, speaker_id FROM clips ORDER BY id")
        for name, speaker_id in clips:
            yield self._line(self._clip_files(name), speaker_id) + "\n"
        yield "\n".join(self._line(self._mute_files(), speaker_id) for speaker_id in self._mute_speakers())

    def _line(self, files: dict[str, str], speaker_id: int) -> str:
        return "|".join([*(f"{self.to}/{files[column]}" for column in self.folders), str(speaker_id)])


class RvcLayout(_ExperimentLayout):
    trainer = "RVC"
    repository = "RVC-Project/Retrieval-based-Voice-Conversion-WebUI"
    folder_16k = "1_16k_wavs"
    clip_name = "concat_ws('_', recording_number, clip_number)"
    many_speakers = "Set model.spk_embed_dim to {count}. Use no pretrained generator, or enlarge its emb_g.weight."
    mutes_per_speaker = False
    starts_config = False

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        folders = {
            "waveform": "0_gt_wavs",
            "content": f"3_feature{self.width}",
            "pitch_coarse": "2a_f0",
            "pitch_hz": "2b-f0nsf",
            "energy": "energy",
        }
        self.folders = {column: folder for column, folder in folders.items() if column in self.stored}
        self.mute_wav = f"mute{self.rate // 1000}k.wav"
        self._version = self.dataset.info.settings_of("content")["features"]
        folder = "v1" if self.rate == 40_000 else self._version  # v2 has no config of its own for 40 kHz
        self.stock_config = f"configs/{folder}/{self.rate // 1000}k.json"

    def report(self) -> list[str]:
        lines = super().report()
        if "energy" in self.stored:
            lines.append(f"{LIST_NAME} has an energy field, which only trainers that learn from energy can read.")
        if len(self.speaker_ids) > 1:
            lines.append(
                f"RVC's web interface rewrites {LIST_NAME} with one speaker id. "
                f"To keep the {len(self.speaker_ids)} speakers apart, start its training script directly."
            )
        pitch = "with" if "pitch_hz" in self.stored else "without"
        return [*lines, *self._steps(f"the rate {self.rate // 1000}k and the version {self._version}, {pitch} pitch")]


class ApplioLayout(_ExperimentLayout):
    trainer = "Applio"
    repository = "IAHispano/Applio"
    folder_16k = "sliced_audios_16k"
    clip_name = "concat_ws('_', speaker_id, recording_number, clip_number)"
    many_speakers = "Use no pretrained generator, or enlarge its emb_g.weight to {count} rows: Applio goes by that."
    mutes_per_speaker = True
    starts_config = True

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(request)
        location = self.dataset.location
        if "pitch_hz" not in self.stored:
            raise UsageError(f"Applio needs pitch, and {location} has none. Prepare it with --set pitch.kind=fcpe.")
        if self.dataset.info.settings_of("content")["features"] == "v1":
            raise UsageError(f"Applio takes only v2 content features, and {location} has v1. Use --layout rvc.")
        self.folders = {
            "waveform": "sliced_audios",
            "content": "extracted",
            "pitch_coarse": "f0",
            "pitch_hz": "f0_voiced",
        }
        self.mute_wav = f"mute{self.rate}.wav"
        self.stock_config = f"rvc/configs/{self.rate}.json"

    def report(self) -> list[str]:
        lines = super().report()
        if "energy" in self.stored:
            lines.append("Energy was left out, because Applio does not read it.")
        return [*lines, *self._steps(f"and the rate {self.rate}")]


def _describe(dataset: StoredDataset) -> tuple[int, int, list[str]]:
    """The sample rate, the width of the content features, and the columns."""
    schema = dataset.schema()
    if not {"waveform", "content", "speaker_id", "recording"} <= set(schema.names):
        raise UsageError(f"{dataset.location} is not a voice-conversion dataset. Prepare one with --recipe rvc.")
    if dataset.info.settings_of("content").get("kind") != "content":
        raise UsageError(f"The features in {dataset.location} are not of the kind content, which these trainers take.")
    rate = dataset.info.recipe["audio"]["sample_rate"]
    if rate not in RVC_RATES:
        rates = ", ".join(map(str, RVC_RATES))
        raise UsageError(f"{dataset.location} is at {rate} Hz. Prepare it with an audio.sample_rate of {rates}.")
    return rate, schema.field("content").type.value_type.list_size, schema.names


def _encode_silence(dataset: StoredDataset, rate: int, models: str | None) -> dict[str, np.ndarray]:
    section = str(dataset.info.section_of("content"))
    node = find_files(Node.of(Section.of(section, dataset.info.recipe[section])), models, by_name=True)
    for role, file in node.files.items():
        stored = dataset.info.parts[section].models.get(role)
        if stored is None or stored.sha256 != file.sha256:
            raise UsageError(f"{file.local} is not the file that made this dataset. Pass its folder as --models.")
    encoded = node.part(Step).load(node.files, "cpu")({"audio": [np.zeros(_MUTE_S * FEATURE_RATE, np.float32)]})
    zeros = np.zeros(_MUTE_S * 100 + 1, np.float32)
    return {
        "waveform": np.zeros(_MUTE_S * rate, np.float32),
        "content": encoded["content"][0],
        "pitch_coarse": np.ones(len(zeros), np.int32),
        "pitch_hz": zeros,
        "energy": zeros,
    }


def _file_bytes(arrays: Mapping[str, np.ndarray], kind: str, rate: int) -> bytes:
    import scipy.io.wavfile  # libsndfile would put the time into a float file's header

    buffer = io.BytesIO()
    if kind == "waveform":
        scipy.io.wavfile.write(buffer, rate, arrays["waveform"])
    elif kind == _COPY_16K:
        scipy.io.wavfile.write(buffer, FEATURE_RATE, Slices.at_rate(Sound(arrays["waveform"], rate), FEATURE_RATE))
    else:
        np.save(buffer, arrays[kind], allow_pickle=False)
    return buffer.getvalue()


def _write_json(path: Path, fields: dict[str, Any]) -> None:
    data = json.dumps(fields, indent=2).encode() + b"\n"
    if not path.exists() or path.read_bytes() != data:
        storage.write_bytes(str(path), data)


def _update_data_block(config: dict[str, Any], rate: int) -> Any:
    """Returns the rate that the block held before, if any."""
    data = config["data"] if isinstance(config.get("data"), dict) else {}
    rate_keys = [key for key in _RATE_KEYS if key in data]
    fft_size, hop, mels = FRAMINGS[rate]
    config["data"] = {
        **data,
        **dict.fromkeys(_RATE_KEYS, rate),
        "max_wav_value": 32768.0,
        "filter_length": fft_size,
        "hop_length": hop,
        "win_length": fft_size,
        "n_mel_channels": mels,
        "mel_fmin": 0.0,
        "mel_fmax": None,
    }
    return data[rate_keys[0]] if rate_keys else None
