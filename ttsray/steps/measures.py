"""The steps that measure a clip for the audit."""

from ttsray.audio.acoustics import estimate
from ttsray.audio.measure import measure
from ttsray.core.columns import Column
from ttsray.steps.step import Batch, Files, Part, Run, SourceAudio, Step

_NUMBERS = ("peak", "rms_db", "clipped_share", "leading_silence_s", "trailing_silence_s", "speaking_s")


class Measures(Step):
    """Every recipe has it."""

    kind: str = "measures"

    runs_on = "cpu"

    def inputs(self) -> list[SourceAudio]:
        return [SourceAudio()]

    def outputs(self) -> list[Column]:
        dtypes = {"sample_rate": "int32", **dict.fromkeys(_NUMBERS, "float32"), "audio_hash": "string"}
        return [Column(name, dtype, role="measure") for name, dtype in dtypes.items()]

    def load(self, files: Files, device: str) -> Run:
        names = [column.name for column in self.outputs()]

        def run(batch: Batch) -> Batch:
            rows = [measure(*sound) for sound in batch[SourceAudio.key]]
            return {name: [row[name] for row in rows] for name in names}

        return run


class Acoustics(Step):
    """Apart from ``Measures``, so that a dataset made without it reads no audio again until its user asks."""

    kind: str = "acoustics"

    runs_on = "cpu"

    def inputs(self) -> list[SourceAudio]:
        return [SourceAudio()]

    def outputs(self) -> list[Column]:
        # Many manifests have an snr_db or a bandwidth of their own, which must keep its name.
        return [Column(name, "float32", role="measure") for name in ("estimated_snr_db", "estimated_bandwidth_hz")]

    def load(self, files: Files, device: str) -> Run:
        names = [column.name for column in self.outputs()]

        def run(batch: Batch) -> Batch:
            rows = [estimate(*sound) for sound in batch[SourceAudio.key]]
            return {name: [row[place] for row in rows] for place, name in enumerate(names)}

        return run


PARTS: list[type[Part]] = [Measures, Acoustics]
