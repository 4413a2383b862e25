"""The experiment folders that RVC and Applio train from."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ttsray.core import storage
from ttsray.core.arrays import to_rows
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.nets.shapes import RATE as FEATURE_RATE
from ttsray.recipes.graph import find_files
from ttsray.recipes.node import Node
from ttsray.recipes.section import Section
from ttsray.steps.segmenter import Sound
from ttsray.steps.segmenters.slices import RVC_CLIPS_S, RVC_RATES, Slices
from ttsray.steps.step import Step
from ttsray.store.dataset import StoredDataset
from ttsray.store.select import Selection, selected_tables
from ttsray.targets.rvc.experiment import LIST_NAME, ExperimentFolder
from ttsray.train.rvc.filelist import read_json_object
from ttsray.train.rvc.spectrogram import FRAMINGS

_MUTE_S = 3
_MUTE_ROWS = 2
_STOCK_SPEAKERS = 109
_RATE_KEYS = ("sample_rate", "sampling_rate")  # Applio and its forks read the first, RVC the second


@dataclass(frozen=True)
class _Trainer:
    name: str
    folders: dict[str, str]
    """By column, in the order of the file list's fields."""

    folder_16k: str
    clip_name: str
    mute_wav: str
    many_speakers: str
    """What to do about more speakers than stock models hold."""

    mutes_per_speaker: bool

    def clip_files(self, name: str) -> dict[str, str]:
        suffixes = {"waveform": ".wav", "content": ".npy"}
        files = {
            column: f"{folder}/{name}{suffixes.get(column, '.wav.npy')}" for column, folder in self.folders.items()
        }
        return files | {"16k": f"{self.folder_16k}/{name}.wav"}

    def mute_files(self) -> dict[str, str]:
        files = self.clip_files("mute") | {"waveform": f"{self.folders['waveform']}/{self.mute_wav}"}
        return {column: f"mute/{name}" for column, name in files.items()}


class _Clip(NamedTuple):
    name: str
    speaker_id: int
    duration_s: float


def export_rvc(dataset: StoredDataset, selection: Selection, to: Path, models: str | None = None) -> list[str]:
    rate, width, stored = _describe(dataset)
    folders = {
        "waveform": "0_gt_wavs",
        "content": f"3_feature{width}",
        "pitch_coarse": "2a_f0",
        "pitch_hz": "2b-f0nsf",
        "energy": "energy",
    }
    trainer = _Trainer(
        name="RVC",
        folders={column: folder for column, folder in folders.items() if column in stored},
        folder_16k="1_16k_wavs",
        clip_name="{recording}_{clip}",
        mute_wav=f"mute{rate // 1000}k.wav",
        many_speakers="Set model.spk_embed_dim to {count}. Use no pretrained generator, or enlarge its emb_g.weight.",
        mutes_per_speaker=False,
    )
    lines, speaker_ids = _export(dataset, selection, to, models, trainer)
    if "energy" in stored:
        lines.append(f"{LIST_NAME} has an energy field, which only trainers that learn from energy can read.")
    if len(speaker_ids) > 1:
        lines.append(
            f"RVC's web interface rewrites {LIST_NAME} with one speaker id. "
            f"To keep the {len(speaker_ids)} speakers apart, start its training script directly."
        )
    return lines


def export_applio(dataset: StoredDataset, selection: Selection, to: Path, models: str | None = None) -> list[str]:
    rate, _, stored = _describe(dataset)
    if "pitch_hz" not in stored:
        raise UsageError(f"Applio needs pitch, and {dataset.location} has none. Prepare it with --set pitch.kind=fcpe.")
    if dataset.info.settings_of("content")["features"] == "v1":
        raise UsageError(f"Applio takes only v2 content features, and {dataset.location} has v1. Use --layout rvc.")
    trainer = _Trainer(
        name="Applio",
        folders={"waveform": "sliced_audios", "content": "extracted", "pitch_coarse": "f0", "pitch_hz": "f0_voiced"},
        folder_16k="sliced_audios_16k",
        clip_name="{speaker}_{recording}_{clip}",
        mute_wav=f"mute{rate}.wav",
        many_speakers="Use no pretrained generator, or enlarge its emb_g.weight to {count} rows: Applio goes by that.",
        mutes_per_speaker=True,
    )
    lines, _ = _export(dataset, selection, to, models, trainer)
    if "energy" in stored:
        lines.append("Energy was left out, because Applio does not read it.")
    return lines


def _describe(dataset: StoredDataset) -> tuple[int, int, list[str]]:
    """The sample rate, the width of the content features, and the columns."""
    if not dataset.info.shards:
        raise UsageError(f"{dataset.location} has no rows. Its rejected.parquet says why.")
    schema = dataset.schema()
    if not {"waveform", "content", "speaker_id", "recording"} <= set(schema.names):
        raise UsageError(f"{dataset.location} is not a voice-conversion dataset. Prepare one with --recipe rvc.")
    if dataset.info.settings_of("content").get("kind") != "content":
        raise UsageError(f"The features in {dataset.location} are not of the kind content, which these trainers take.")
    if (rate := dataset.info.recipe["audio"]["sample_rate"]) not in RVC_RATES:
        rates = ", ".join(map(str, RVC_RATES))
        raise UsageError(f"{dataset.location} is at {rate} Hz. Prepare it with an audio.sample_rate of {rates}.")
    return rate, schema.field("content").type.value_type.list_size, schema.names


def _export(
    dataset: StoredDataset, selection: Selection, to: Path, models: str | None, trainer: _Trainer
) -> tuple[list[str], list[int]]:
    """The lines to print, and the speakers' ids. Nothing is written until all that can be refused has been."""
    to = Path(storage.absolute(to))
    rate = dataset.info.recipe["audio"]["sample_rate"]
    clips = _name_clips(dataset, selection, trainer)
    mute = trainer.mute_files()
    names = [name for clip in clips.values() for name in trainer.clip_files(clip.name).values()]
    folder = ExperimentFolder(to, [*names, *mute.values()], dataset)
    config, model_info = read_json_object(to / "config.json"), read_json_object(to / "model_info.json")
    silence = _encode_silence(dataset, rate, models)

    speaker_ids = sorted({clip.speaker_id for clip in clips.values()})
    listed = [(trainer.clip_files(clip.name), clip.speaker_id) for clip in clips.values()]
    listed += [(mute, speaker) for speaker in speaker_ids[: None if trainer.mutes_per_speaker else 1]] * _MUTE_ROWS
    rows = ["|".join([*(f"{to}/{files[column]}" for column in trainer.folders), str(id)]) for files, id in listed]

    speaker_count = max(len(dataset.info.speakers), speaker_ids[-1] + 1)
    model = dataset.info.settings_of("content")["model"]
    usual = dataset.info.parts[str(dataset.info.section_of("content"))].facts["usual"]
    model_info |= {"embedder_model": "contentvec" if usual else model, "speakers_id": speaker_count}
    earlier_rate = _update_data_block(config, rate)
    try:
        folder.begin()
        for table in selected_tables(dataset, selection, ["id", *trainer.folders]):
            for id, *arrays in zip(table["id"].to_pylist(), *map(to_rows, table.columns[1:]), strict=True):
                files = trainer.clip_files(clips[id].name)
                _write_clip(folder, files, dict(zip(trainer.folders, arrays, strict=True)), rate)
        _write_clip(folder, mute, silence, rate)
        folder.write_json("config.json", config)
        folder.write_json("model_info.json", model_info)
        folder.write_list(rows)
        folder.finish(speakers=dataset.info.speakers, clips={clip.name: id for id, clip in clips.items()})
    except OSError as error:
        raise TtsrayError(f"Could not write to {to} ({error}).") from error

    lines = [f"Wrote {len(clips):,} clips and {len(rows) - len(clips):,} mute rows for {trainer.name} to {to}."]
    shortest_s, longest_s = RVC_CLIPS_S
    if dropped := sum(not shortest_s <= clip.duration_s <= longest_s for clip in clips.values()):
        lines.append(f"{trainer.name} drops the {dropped:,} clips that are not {shortest_s} to {longest_s} s long.")
    if not usual:
        lines.append(
            f"The content features come from {model}, not from ContentVec. They do not suit pretrained "
            f"{trainer.name} models, and a model trained on them needs that same encoder to convert a voice."
        )
    if not {"train", "model"} <= config.keys():
        lines.append(f"config.json still needs the train and model blocks of the trainer's config for {rate} Hz.")
    elif earlier_rate not in (None, rate):
        lines.append(f"config.json was for {earlier_rate} Hz. Its train and model blocks must now suit {rate} Hz.")
    if speaker_count > _STOCK_SPEAKERS:
        lines.append(
            f"Stock models hold {_STOCK_SPEAKERS} speakers. {trainer.many_speakers.format(count=speaker_count)}"
        )
    return lines, speaker_ids


def _name_clips(dataset: StoredDataset, selection: Selection, trainer: _Trainer) -> dict[str, _Clip]:
    """By id, in order of id, which is also the order of ``RVCDataset``."""
    columns = ["id", "recording", "start_s", "speaker_id", "duration_s"]
    table = pa.concat_tables(selected_tables(dataset, selection, columns))
    rows = table.sort_by([("recording", "ascending"), ("start_s", "ascending")]).to_pylist()
    clips = {}
    for recording, (_, own) in enumerate(itertools.groupby(rows, key=lambda row: row["recording"])):
        for clip, row in enumerate(own):
            name = trainer.clip_name.format(speaker=row["speaker_id"], recording=recording, clip=clip)
            clips[row["id"]] = _Clip(name, row["speaker_id"], row["duration_s"])
    return dict(sorted(clips.items()))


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


def _write_clip(folder: ExperimentFolder, files: dict[str, str], arrays: Mapping[str, np.ndarray], rate: int) -> None:
    for column, name in files.items():
        if column == "waveform":
            folder.write_wav(name, arrays["waveform"], rate)
        elif column == "16k":
            folder.write_wav(name, Slices.at_rate(Sound(arrays["waveform"], rate), FEATURE_RATE), FEATURE_RATE)
        else:
            folder.write_array(name, arrays[column])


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
