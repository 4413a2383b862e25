"""VoxCPM2: lists with a reference for every second clip, as its makers advise, and a config for LoRA."""

from collections.abc import Iterator
from dataclasses import replace

import yaml

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import json_line
from ttsray.targets.clips.references import draw_references, with_references
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest

_LISTS = {"train": "train.jsonl", "valid": "val.jsonl", "test": "test.jsonl"}
_CONFIG = "finetune_lora.yaml"
_MODEL = "VoxCPM2"
_RATE = 16_000
_CLIPS_A_STEP = 16


class VoxCpm(ClipLayout):
    trainer = "VoxCPM"
    rate = _RATE
    has_sides = True
    has_lines = False
    seconds = (1, 30)
    outside_seconds = "is not made for"
    not_in_path = r"[*?\[]"  # datasets takes a list's path for a pattern

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(replace(request, trim=True))  # silence at a clip's end teaches it never to stop

    def unfit(self, clip: ExportClip) -> str | None:
        if clip.text.startswith("("):
            return "VoxCPM reads brackets at the start as a description of the voice"
        return super().unfit(clip)

    def plan(self) -> None:
        super().plan()
        self.remarks.append(draw_references(self.database, every=2))

    def trainer_files(self) -> dict[str, Content]:
        files: dict[str, Content] = {_LISTS[side]: self._lines(side) for side in self.filled_sides}
        return files | {_CONFIG: [yaml.safe_dump(self._config(), sort_keys=False)]}

    def training_steps(self) -> list[str]:
        return [
            "Install VoxCPM, and download the model:",
            checkout("OpenBMB/VoxCPM"),
            "  pip install -e . tensorboardX",
            f"  hf download openbmb/{_MODEL} --local-dir {_MODEL}",
            "Train with:",
            f"  python scripts/train_voxcpm_finetune.py --config_path {quoted(self.to / _CONFIG)}",
        ]

    def _config(self) -> dict[str, object]:
        batch_size = 2 if len(self.sides["train"]) > 1 else 1  # it stops if the clips do not fill one batch
        return {
            "pretrained_path": _MODEL,
            "train_manifest": str(self.to / _LISTS["train"]),
            "val_manifest": str(self.to / _LISTS["valid"]) if self.sides["valid"] else "",
            "sample_rate": _RATE,  # the encoder's, to which the loader resamples
            "batch_size": batch_size,
            "grad_accum_steps": _CLIPS_A_STEP // batch_size,
            "learning_rate": 0.0001,
            "max_grad_norm": 1.0,
            "warmup_steps": 100,
            **dict.fromkeys(["num_iters", "max_steps"], 1000),
            **dict.fromkeys(["valid_interval", "save_interval"], 250),
            "save_path": str(self.to / "checkpoints"),
            "lora": {"enable_lm": True, "enable_dit": True, "enable_proj": False, "r": 32, "alpha": 32},
        }

    def _lines(self, side: str) -> Iterator[str]:
        for clip, reference in with_references(self, side):
            yield json_line(audio=self.path(clip), text=clip.text, duration=clip.duration_s, ref_audio=reference)
