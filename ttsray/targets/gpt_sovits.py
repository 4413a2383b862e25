"""GPT-SoVITS: the list that its dataset formatting starts from."""

import re
from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import HAN, split_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout
from ttsray.targets.export.layout import Content

_LIST = "metadata.list"
_LANGUAGES = ("zh", "ja", "en", "ko", "yue")
_LATIN = re.compile("[A-Za-zＡ-Ｚａ-ｚ]")
_LONGEST_BUCKET_S = 38
_PHONEMES_A_SECOND = (3, 25)


class GptSovits(ClipLayout):
    trainer = "GPT-SoVITS"
    rate = 32_000
    needs_language = True
    splits_at_bars = True
    seconds = (0.6, _LONGEST_BUCKET_S)
    not_in_path = r"[|\n\r\t]"

    def trainer_files(self) -> dict[str, Content]:
        return {
            _LIST: (split_line(self.path(clip), clip.speaker, clip.language_code, clip.text) for clip in self.clips)
        }

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.language and clip.language_code not in _LANGUAGES:
            return f"GPT-SoVITS lacks the language {clip.language_code}"
        if "%" in clip.text or "￥" in clip.text:
            return "GPT-SoVITS reads % as a hyphen and ￥ as a comma"
        if clip.language_code in ("zh", "yue") and _LATIN.search(clip.text):
            return "GPT-SoVITS deletes Latin letters from Chinese text"
        if clip.language_code == "en" and HAN.search(clip.text):
            return "GPT-SoVITS deletes Chinese characters from English text"
        return super().unfit(clip)

    def warnings(self, clip: ExportClip) -> Iterator[str]:
        yield from super().warnings(clip)
        if not _PHONEMES_A_SECOND[0] <= _about_phonemes(clip) / clip.duration_s <= _PHONEMES_A_SECOND[1]:
            yield "the GPT stage keeps 3 to 25 phonemes a second, and the letters suggest another pace"

    def training_steps(self) -> list[str]:
        return [
            "Install GPT-SoVITS and its models in a conda environment, and start its web interface:",
            checkout("RVC-Boss/GPT-SoVITS"),
            "  bash install.sh --device CU128 --source HF && python webui.py",
            "In its dataset formatting (tab 1A), give these and run all three steps:",
            f"  text labelling file (inp_text): {self.to / _LIST}",
            f"  audio dataset folder (inp_wav_dir): {self.to / 'wavs'}",
            "Then train SoVITS and GPT in its fine-tuning (tab 1B).",
        ]


def _about_phonemes(clip: ExportClip) -> float:
    """A syllable sign is two phonemes or so."""
    letters = [char for char in clip.text if char.isalnum()]
    return sum(2 if char >= "\u3040" else 0.85 for char in letters)
