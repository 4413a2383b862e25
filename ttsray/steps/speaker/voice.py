"""Speaker embeddings from the voice encoder that Chatterbox and Resemblyzer share."""

from typing import TYPE_CHECKING

from pydantic import Field

from ttsray.core.columns import Column
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.nets.shapes import EMBEDDING_WIDTH, RATE, voice_shapes
from ttsray.steps.checkpoints import Checkpoint
from ttsray.steps.step import Audio, Files, Run, Step

if TYPE_CHECKING:
    from ttsray.nets.voice import VoiceNet


class Voice(Step):
    kind: str = "voice"

    model: str = "hf://ResembleAI/chatterbox/ve.safetensors"
    """A weights file, or ``resemblyzer`` for the one that ships in that package."""

    raise_to_db: float | None = Field(default=None, ge=-100, le=0)
    """Clips quieter than this RMS level, in dBFS, are raised to it. Resemblyzer's weights expect -30."""

    not_fingerprinted = ("model",)
    memory_bytes = 120 << 20

    def inputs(self) -> list[Audio]:
        return [Audio(RATE, min_samples=201)]

    def outputs(self) -> list[Column]:
        return [Column("speaker_emb", "float32", (EMBEDDING_WIDTH,), role="voice")]

    def find_files(self, finder: ModelFinder) -> Files:
        files = {"weights": finder.file(_resemblyzer_weights() if self.model.lower() == "resemblyzer" else self.model)}
        _tensor_names(files)
        return files

    def load(self, files: Files, device: str) -> Run:
        net = self.load_net(files, device)
        return lambda batch: {"speaker_emb": net.embed(batch["audio"])}

    def load_net(self, files: Files, device: str) -> "VoiceNet":
        from ttsray.nets.device import Device
        from ttsray.nets.layers import read_weights
        from ttsray.nets.voice import VoiceNet

        return VoiceNet(read_weights(files["weights"].path(), _tensor_names(files)), Device(device), self.raise_to_db)


def _resemblyzer_weights() -> str:
    """Importing the package would load librosa and a compiled voice detector, which are not needed."""
    return str(require("resemblyzer", "The speaker encoder", "--no-deps resemblyzer") / "pretrained.pt")


def _tensor_names(files: Files) -> dict[str, str]:
    return Checkpoint(files["weights"]).locate(
        voice_shapes(),
        lambda name: [name, name.replace("proj.", "linear.")],
        "a voice encoder, such as Chatterbox's ve.safetensors",
    )
