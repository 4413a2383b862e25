"""Where Silero's voice detector is. Only its weights are read from the package."""

from ttsray.core.model_files import ModelFile, ModelFinder
from ttsray.core.packages import require


def find_voice_detector(finder: ModelFinder, purpose: str) -> ModelFile:
    package = require("silero_vad", purpose, "silero-vad")
    return finder.file(str(package / "data" / "silero_vad_16k.safetensors"))
