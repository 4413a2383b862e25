"""The layout of LJSpeech, which Coqui, Lhotse and many others read."""

import json
import re
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import plain_marks, split_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content

_COQUI_VOICES = {"en": "en-us", "en-gb": "en-gb", "fr": "fr-fr", "no": "nb", "pt-br": "pt-br", "zh": "cmn"}
"""Where espeak-ng's list does not have the plain code of the language."""
_UNKNOWN_VOICE = "VOICE"


class LJSpeech(ClipLayout):
    trainer = "LJSpeech loaders"
    rate = 22_050
    splits_at_bars = True
    takes_language = True

    def plan(self) -> None:
        """The list names no speaker."""
        super().plan()
        if not any(re.match(r"\s*speaker\s*=", condition, re.IGNORECASE) for condition in self.request.selection.where):
            self.require_one_speaker("If your trainer takes the voice from each clip, name all: --where speaker=A,B.")

    def trainer_files(self) -> dict[str, Content]:
        lines = (split_line(clip.name, clip.transcript, plain_marks(clip.text)) for clip in self.clips)
        return {"metadata.csv": lines}

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        yield from super().warnings(clip)
        if clip.language and clip.language_code != self.language:
            yield f"the list names no language, most clips are in {self.language}, and this is {clip.language_code}"

    def training_steps(self) -> list[str]:
        voice = self._coqui_voice
        config = {
            "model": "vits",
            "datasets": [{"formatter": "ljspeech", "path": str(self.to), "meta_file_train": "metadata.csv"}],
            "audio": {"sample_rate": self.clips.first.rate},
            "eval_split_size": max(2, len(self.clips) // 100),  # its default share is no clip of a small corpus
            "text_cleaner": "phoneme_cleaners" if voice.startswith("en-") else "multilingual_phoneme_cleaners",
            "use_phonemes": True,
            "phonemizer": "espeak",
            "phoneme_language": voice,
            "phoneme_cache_path": self.cache_folder((clip.name, clip.text, voice) for clip in self.clips),
            "output_path": "vits",
        }
        fields = ",\n".join(f"    {json.dumps(key)}: {json.dumps(value)}" for key, value in config.items())
        unknown = f"The texts do not tell their language. For {voice}, put a name from espeak-ng --voices."
        return [
            f"Any trainer can read {self.to} as an LJSpeech corpus.",
            "Install Coqui for its VITS, which needs ffmpeg and espeak-ng:",
            "  pip install 'coqui-tts[codec]' torch torchaudio",
            *([unknown] if voice == _UNKNOWN_VOICE else []),
            "Save this as vits.json:",
            f"  {{\n{fields}\n  }}",
            "Train with:",
            "  python -m TTS.bin.train_tts --config_path vits.json",
        ]

    @property
    def _coqui_voice(self) -> str:
        if not any(clip.language for clip in self.clips):
            return _UNKNOWN_VOICE
        return _COQUI_VOICES.get(self.language_tag) or _COQUI_VOICES.get(self.language, self.language)
