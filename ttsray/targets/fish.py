"""Fish Speech: a folder for each speaker, in which each levelled clip lies beside its text."""

import re
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.digest import digest
from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import one_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.commands import checkout, command, options, quoted
from ttsray.targets.export.layout import Content
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.spool import load_rows, tuples
from ttsray.targets.export.staging import StagedBatches, stage_bytes

_LABS = pa.schema(dict.fromkeys(["name", "key", "lab"], pa.string()))
_DELETED = re.compile(r"\{.*\}|<.*>")
_LOUDNESS = -23
_MODEL = "checkpoints/s2-pro"
_MOST_CHARS = 2000


class FishSpeech(ClipLayout):
    trainer = "Fish Speech"
    rate = 44_100
    has_sides = True
    as_spoken = False
    seconds = (0, 90)  # with the text, that fills its 4,096 tokens
    outside_seconds = "may cut"
    text_limit = f"about {_MOST_CHARS:,} tokens"

    def __init__(self, request: ExportRequest) -> None:
        super().__init__(replace(request, loudness=request.loudness or _LOUDNESS))

    def text_fill(self, clip: ExportClip) -> float:
        return len(clip.text) / _MOST_CHARS

    def unfit(self, clip: ExportClip) -> str | None:
        if _DELETED.search(one_line(clip.text)):
            return "Fish Speech deletes text between { and }, or < and >"
        return super().unfit(clip)

    def file(self, clip: ExportClip) -> str:
        return f"{clip.side}/{self.speaker_names[clip.speaker]}/{clip.name}.wav"

    def plan(self) -> None:
        super().plan()
        load_rows(self.database, "labs", _LABS, map(self._lab, self.clips))
        self.database.create("wanted", "FROM wanted UNION ALL BY NAME FROM labs")

    def write_files(self, due: pa.Table) -> StagedBatches:
        is_lab = pc.is_valid(due["lab"])
        if clips := due.filter(pc.invert(is_lab)):
            yield from super().write_files(clips)
        labs = tuples(due.filter(is_lab).select(_LABS.names))
        yield {name: stage_bytes(f"{self.to}/{name}", text.encode(), key) for name, key, text in labs}

    def trainer_files(self) -> dict[str, Content]:
        return {}

    def training_steps(self) -> list[str]:
        # Hydra reads few marks in a path, so this one is inside the checkout.
        packed = "data/" + Path(self.cache_folder((clip.key, *self._lab(clip)) for clip in self.clips)).name
        sides = [side for side in ("train", "valid") if self.sides[side]]
        lines = [
            "Install Fish Speech, download the model, and encode and pack the clips:",
            checkout("fishaudio/fish-speech"),
            "  sudo apt install portaudio19-dev libsox-dev ffmpeg",
            "  pip install -e .",
            f"  hf download fishaudio/s2-pro --local-dir {_MODEL}",
        ]
        for side in sides:
            encoding = {"checkpoint-path": f"{_MODEL}/codec.pth", "batch-size": 8}
            packing = {"input": self.to / side, "output": f"{packed}/{side}", "text-extension": ".lab"}
            lines.append(command("python tools/vqgan/extract_vq.py", [quoted(self.to / side), *options(encoding)]))
            lines.append(command("python tools/llama/build_dataset.py", options(packing)))
        overrides = [
            f"pretrained_ckpt_path={_MODEL}",
            f"tokenizer.model_path={_MODEL}",
            f"train_dataset.proto_files=[{packed}/train]",
            f"val_dataset.proto_files=[{packed}/valid]" if "valid" in sides else "trainer.limit_val_batches=0",
            "train_dataset.causal=false",  # in order, each sample starts early and is cut before a speaker's last clips
            "+lora@model.model.lora_config=r_8_alpha_16",
        ]
        train = command("python fish_speech/train.py --config-name text2semantic_finetune", map(quoted, overrides))
        return [*lines, "Train with:", train]

    def _lab(self, clip: ExportClip) -> tuple[str, str, str]:
        text = one_line(clip.text)
        return self.file(clip).removesuffix(".wav") + ".lab", digest(text), text
