"""OmniVoice: lists for its tokeniser of audio, and the two configs of its trainer."""

import json
import re

from ttsray.core.digest import digest
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import command, options
from ttsray.targets.export.layout import Content

_NAMES = {"train": "train", "valid": "dev", "test": "test"}
_DATA_CONFIG, _TRAIN_CONFIG = "data_config.json", "train_config.json"
_LANGUAGE_IDS = {"ar": "arb", "jw": "jv", "ne": "npi", "tl": "fil"}
"""Where they differ from Whisper's codes."""

_TAR_KEY = re.compile(r"[A-Za-z0-9_~-]{1,90}")  # WebDataset ends a key at its first dot, and a tar name has 100 bytes
_LONGEST_S, _MOST_CHARS = 60, 1000
_TOKENS_A_SECOND, _STYLE_TOKENS = 25, 100


class OmniVoice(ClipLayout):
    trainer = "OmniVoice"
    rate = 24_000
    has_sides = True
    has_lines = False
    takes_language = True
    seconds = (0, _LONGEST_S)
    text_limit = f"about {_MOST_CHARS:,} tokens"
    not_in_path = r"[\s%]"  # its list of shards is cut at spaces, and their names come from a % pattern

    def trainer_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {
            f"{_NAMES[side]}.jsonl": map(self._line, clips) for side, clips in self.filled_sides.items()
        }
        shards = {name: [{"manifest_path": [f"{self.to}/tokens/{name}/data.lst"]}] for name in self._tokenised}
        configs = {_DATA_CONFIG: shards, _TRAIN_CONFIG: self._train_config()}
        return files | {name: [json.dumps(config, indent=2), "\n"] for name, config in configs.items()}

    def text_fill(self, clip: ExportClip) -> float:
        return len(clip.text) / _MOST_CHARS

    def training_steps(self) -> list[str]:
        lines = ["Install OmniVoice, and encode the clips:", "  pip install omnivoice"]
        for name in self._tokenised:
            paths = {
                "input_jsonl": f"{self.to}/{name}.jsonl",
                "tar_output_pattern": f"{self.to}/tokens/{name}/audios/shard-%06d.tar",
                "jsonl_output_pattern": f"{self.to}/tokens/{name}/txts/shard-%06d.jsonl",
            }
            lines.append(command("python -m omnivoice.scripts.extract_audio_tokens", options(paths)))
        configs = {"train_config": self.to / _TRAIN_CONFIG, "data_config": self.to / _DATA_CONFIG}
        configs["output_dir"] = self.to / "checkpoints"
        return [*lines, "Train with:", command("python -m omnivoice.cli.train", options(configs))]

    @property
    def _tokenised(self) -> list[str]:
        return [_NAMES[side] for side in ("train", "valid") if self.sides[side]]

    def _train_config(self) -> dict[str, object]:
        return {
            "init_from_checkpoint": "k2-fsa/OmniVoice",
            "learning_rate": 1e-5,
            "steps": 5000,
            "eval_steps": 500,
            "save_steps": 500,
            "instruct_ratio": 0.0,  # no row describes its voice
            "num_workers": 1 if len(self.sides["train"]) == 1 else 2,  # one that gets no shard raises
            "attn_implementation": "sdpa",  # the default does not run on every GPU
            "min_sample_tokens": 0,  # by default, clips of under 2 s can vanish
            "max_sample_tokens": _LONGEST_S * _TOKENS_A_SECOND + _MOST_CHARS + _STYLE_TOKENS,
        }

    def _line(self, clip: ExportClip) -> str:
        return json_line(
            id=clip.name if _TAR_KEY.fullmatch(clip.name) else digest(clip.name),
            audio_path=self.path(clip),
            text=clip.text,
            language_id=_LANGUAGE_IDS.get(clip.language_code, clip.language_code) or None,
        )
