"""The kind ``speech``: recordings, cut in their pauses into clips of one voice, with a voice's label."""

import functools
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator, model_validator

from ttsray.audio.decode import AudioRef, Header, decode
from ttsray.audio.measure import check_sound
from ttsray.core.columns import Column
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.core.rows import RECORDING_S, SOURCE_ROW
from ttsray.core.tables import is_null, with_columns
from ttsray.nets.shapes import EMBEDDING_WIDTH
from ttsray.steps.recognition.model import find_whisper, language_code
from ttsray.steps.segmenter import DURATION, Clip, Cut, ModelSegmenter, Scanner, Sound, name_by_times
from ttsray.steps.segmenters import scan
from ttsray.steps.segmenters.channels import ByChannel, scanned_channels
from ttsray.steps.segmenters.pauses import FRAME_S, CutLimits
from ttsray.steps.segmenters.people import mean_embeddings, people_of_spans
from ttsray.steps.segmenters.sentences import Punctuate
from ttsray.steps.segmenters.spans import find_spans
from ttsray.steps.segmenters.turns import second_voice
from ttsray.steps.speaker.clustering import pool, split
from ttsray.steps.speaker.history import History, RecordingVoice
from ttsray.steps.speaker.voice import Voice
from ttsray.steps.step import Files
from ttsray.steps.voice_detector import find_voice_detector
from ttsray.text.chinese import script_of, with_script
from ttsray.text.files import CLIP_START

_NOTES = np.dtype(
    [("recording_s", "<f8"), ("voice", "<i4"), ("mean", "<f2", (EMBEDDING_WIDTH,)), ("second_voice", "<f4")]
)
_VOICES_PER_CHANNEL = 1 << 20
_VOICE_LEVEL_DB = -26
_ONE_PLACE = "speakers_in."
_SENTENCES = "sentences "  # before the roles of that model's files
_Count = Annotated[int, Field(ge=1, le=1000)]


class Speech(ModelSegmenter):
    kind: str = "speech"
    min_duration_s: float = Field(2, ge=0.3)
    max_duration_s: float = Field(20, le=30)
    max_recording_s: float = Field(24 * 3600, gt=0, le=72 * 3600)
    sentence_pause_s: float = Field(0.9, ge=0.1, le=2)
    """The further a pause falls short of this, the less a clip is cut there."""
    sentence_model: str | None = "openai/whisper-tiny"
    """It listens for the ends of sentences where the pauses do not show them."""

    language: str | None = None
    """For the recordings whose source names none. Without it, the recogniser tells each clip's."""
    speakers: _Count | None = None
    """The number of voices in all the recordings together, but for those of ``speakers_in``."""
    speakers_in: dict[str, _Count] = Field(default_factory=dict)
    """The same for one recording or folder, by its name or the end of its path."""
    voice_model: str = "resemblyzer"
    turns_model: str = "hf://onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"

    history_name = "voices.parquet"
    not_in_cuts = ("speakers", "speakers_in")
    not_fingerprinted = (
        *("min_duration_s", "max_duration_s", "max_recording_s", "sentence_pause_s", "sentence_model"),
        *("language", "speakers", "speakers_in", "voice_model", "turns_model"),
    )
    earlier_values = {"sentence_model": None}  # noqa: RUF012

    @model_validator(mode="before")
    @classmethod
    def _gather_counts(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Each place may be a setting of its own, ``speakers_in.PATH``, so that giving one leaves the others."""
        others = {key: value for key, value in fields.items() if not str(key).startswith(_ONE_PLACE)}
        given = {key.removeprefix(_ONE_PLACE): value for key, value in fields.items() if key not in others}
        if not given or not isinstance(counts := others.get("speakers_in", {}), dict):
            return others
        return others | {"speakers_in": {place: n for place, n in (counts | given).items() if n is not None}}

    @field_validator("language")
    @classmethod
    def _as_code(cls, label: str | None) -> str | None:
        return label and with_script(language_code(label), script_of(label))

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if self.max_duration_s < 2 * self.min_duration_s:
            raise ValueError("max_duration_s must be at least twice min_duration_s")
        return self

    def outputs(self) -> list[Column]:
        return [DURATION]

    def annotations(self) -> pa.Schema:
        return pa.schema(
            {RECORDING_S: pa.float64(), CLIP_START: pa.float64(), "voice": pa.string(), "second_voice": pa.float32()}
        )

    def find_files(self, finder: ModelFinder) -> Files:
        detector = find_voice_detector(finder, "Finding the pauses in recordings")
        require("onnxruntime", "Finding the turns in recordings", "onnxruntime")
        by_path = ModelFinder(finder.folder, by_name=False)
        files = {"pauses": detector, "turns": by_path.file(self.turns_model)}
        if self.sentence_model:
            files |= {_SENTENCES + role: file for role, file in find_whisper(self.sentence_model, by_path).items()}
        return {**files, **Voice(model=self.voice_model).find_files(finder)}

    def count_parts(self, header: Header) -> int:
        if header.duration_s > self.max_recording_s:
            raise Rejection(
                "too_long", f"{header.duration_s:.0f} s, and audio.max_recording_s is {self.max_recording_s:g}"
            )
        if not header.frames:
            raise Rejection("too_short", "the recording has no samples")
        return scan.count_parts(header)

    def scanned_channels(self, ref: AudioRef, header: Header) -> Sequence[int | None]:
        return scanned_channels(ref, header)

    def load(self, files: Files, device: str) -> Scanner:
        return ByChannel(_Scanner(self, files))

    def read(self, ref: AudioRef, cut: Cut) -> Clip:
        """By its times in the file, as any reader of the dataset will."""
        start_s = (ref.start_s or 0.0) + cut.offset_s
        sound = Sound(*decode(ref._replace(start_s=start_s, end_s=start_s + cut.duration_s)))
        check_sound(sound.samples)
        return Clip(sound, sound, {"duration_s": cut.duration_s})

    def is_one_voice(self, notes: Sequence[bytes]) -> bool:
        return len(set(np.frombuffer(b"".join(notes), _NOTES)["voice"])) <= 1

    def survey(self, clips: pa.Table, history: bytes | None) -> list[RecordingVoice]:
        labels = History.from_bytes(history)
        known = labels.names() if labels.counts == self._counts else {}
        return [voice for voice, _ in self._voices(clips) if voice.key not in known]

    def learn(self, surveys: Iterable[list[RecordingVoice]], history: bytes | None) -> bytes:
        labels = History.from_bytes(history)
        voices = list({voice.key: voice for voice in itertools.chain.from_iterable(surveys)}.values())
        # A count that the dataset remembers may outlast its recording.
        unused = self._counts.keys() - labels.counts.keys() - {voice.place for voice in voices} - {""}
        if unused:
            raise UsageError(
                f"A number of speakers is given for {min(unused)}, and no recording or folder of that name has clips "
                "whose voices need a label. Give its name as it is on disk, such as --speakers talk.mp3=2."
            )
        labels.update(voices, self._counts)
        return labels.to_bytes()

    def annotate(self, clips: pa.Table, history: bytes) -> pa.Table:
        names, labels = History.from_bytes(history).names(), np.full(len(clips), None)
        for voice, rows in self._voices(clips):
            labels[rows] = names[voice.key]
        notes, uncut = _notes_of(clips), is_null(clips["_notes"])
        return with_columns(
            clips,
            language=pc.coalesce(clips["language"], pa.scalar(self.language, pa.string())),
            voice=pa.array(labels, pa.string()),
            second_voice=pa.array(notes["second_voice"], mask=uncut),
            **{RECORDING_S: pa.array(notes["recording_s"], mask=uncut)},
            **{CLIP_START: pc.add(clips["start_s"].fill_null(0.0), clips["_offset_s"])},
        )

    def _voices(self, clips: pa.Table) -> Iterator[tuple[RecordingVoice, np.ndarray]]:
        """Each recording's unnamed voices with their rows. A fixed count gets them in smaller parts, to regroup."""
        notes, seconds = _notes_of(clips), clips["duration_s"].to_numpy()
        for rows in _unnamed_by_voice(clips, notes["voice"]):
            audio, recording = clips["audio"][rows[0]].as_py(), clips["recording"][rows[0]].as_py()
            folder, place = posixpath.dirname(audio), self._place_of(audio)
            means = notes["mean"][rows].astype(np.float32)
            parts = split(means, seconds[rows], self._counts.get(place, 1))
            for part, (mean, total) in enumerate(zip(*pool(means, seconds[rows], parts), strict=True)):
                voice = RecordingVoice(folder, mean.astype(np.float16), float(total), place, recording)
                yield voice, rows[parts == part]

    @property
    def _counts(self) -> dict[str, int]:
        return self.speakers_in | ({"": self.speakers} if self.speakers else {})

    def _place_of(self, audio: str) -> str:
        """Of the places in ``speakers_in`` that hold this file, the innermost."""
        path, ends = f"/{audio}/", {}
        for place in self.speakers_in:
            name = f"/{place.removeprefix('./').strip('/')}/"
            if name in path:
                ends[place] = (path.rindex(name) + len(name), len(name))
        return max(ends, key=ends.__getitem__, default="")


def _unnamed_by_voice(clips: pa.Table, voices: np.ndarray) -> list[np.ndarray]:
    """The rows of the kept clips that no source gives a speaker, for each voice of each recording."""
    unnamed = [is_null(clips[name]) for name in ("speaker", "source_speaker") if name in clips.column_names]
    rows = np.flatnonzero(np.all([is_null(clips["reason"]), *unnamed], axis=0))
    keys = clips[SOURCE_ROW].to_numpy()[rows].astype(np.int64) << 32 | voices[rows]
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []


def _notes_of(clips: pa.Table) -> np.ndarray:
    return np.frombuffer(b"".join(clips["_notes"].fill_null(bytes(_NOTES.itemsize)).to_pylist()), _NOTES)


class _Scanner:
    def __init__(self, settings: Speech, files: Files) -> None:
        from ttsray.nets.segmentation import SegmentationNet
        from ttsray.nets.silero import SileroNet

        self._settings, self._files = settings, files
        self._limits = CutLimits(settings.min_duration_s, settings.max_duration_s, settings.sentence_pause_s)
        self._models = scan.ScanModels(
            detect=SileroNet(str(files["pauses"])).speech,
            embed=functools.partial(Voice().load_net(files, "cpu").embed_windows, level_db=_VOICE_LEVEL_DB),
            segment=SegmentationNet(str(files["turns"])).probabilities,
            punctuate=(lambda waves: self._punctuator(waves)) if settings.sentence_model else None,
        )

    def scan(self, ref: AudioRef, header: Header, part: int) -> bytes:
        return scan.scan_part(ref, header, part, self._models, self._limits).to_bytes()

    def __call__(self, ref: AudioRef, header: Header, scans: Mapping[int, bytes] | None = None) -> list[Cut]:
        settings, length_s = self._settings, header.duration_s
        parts = range(settings.count_parts(header))
        heard = scan.Scan.joined((scans or {}).get(part) or self.scan(ref, header, part) for part in parts)
        spans = find_spans(heard, length_s, self._limits)
        if not spans:
            nothing = f"no speech was found in its {length_s:.1f} s"
            return [Cut(0.0, length_s, "no_speech", nothing, name_by_times(0, length_s), _notes(length_s))]

        means = mean_embeddings(spans, heard.windows, heard.embeddings)
        people = people_of_spans(spans, means, heard.turns)
        cuts = []
        for span, person, mean in zip(spans, people, means, strict=True):
            voice = (ref.channel or 0) * _VOICES_PER_CHANNEL + person  # two channels never share a person
            notes = _notes(length_s, voice, mean, second_voice(heard.turns, *span.speech))
            start_s, duration_s = round(span.start * FRAME_S, 3), round((span.end - span.start) * FRAME_S, 3)
            detail = f"at {start_s:.1f} s: {self._detail(span.fault, duration_s)}" if span.fault else None
            name = name_by_times(start_s, start_s + duration_s)
            cuts.append(Cut(start_s, duration_s, span.fault, detail, name, notes))
        return cuts

    @functools.cached_property
    def _punctuator(self) -> Punctuate:
        """Loaded on its first use, which most recordings never make."""
        from ttsray.steps.segmenters.punctuation import Punctuator

        roles = (role for role in self._files if role.startswith(_SENTENCES))
        return Punctuator({role.removeprefix(_SENTENCES): self._files[role] for role in roles})

    def _detail(self, fault: str, duration_s: float) -> str:
        shortest_s, longest_s = self._settings.min_duration_s, self._settings.max_duration_s
        return {
            "two_voices": "another person is heard, and no pause parts the two",
            "no_pause": f"{duration_s:.1f} s with no pause, and audio.max_duration_s is {longest_s:g}",
            "too_short": f"{duration_s:.1f} s that fit with no neighbour, and audio.min_duration_s is {shortest_s:g}",
        }[fault]


def _notes(recording_s: float, voice: int = 0, mean: np.ndarray | float = 0, second_voice: float = 0) -> bytes:
    return np.array((recording_s, voice, mean, second_voice), _NOTES).tobytes()
