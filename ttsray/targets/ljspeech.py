"""The layout of LJSpeech, which Coqui, Lhotse and many others read."""

from collections.abc import Iterator

from ttsray.targets.clips.layout import ClipLayout
from ttsray.targets.clips.lines import split_line
from ttsray.targets.clips.rows import ExportClip
from ttsray.targets.export.layout import Content


class LJSpeech(ClipLayout):
    trainer = "LJSpeech loaders"
    rate = 22_050
    splits_at_bars = True

    def trainer_files(self) -> dict[str, Content]:
        return {"metadata.csv": (split_line(clip.name, clip.transcript, clip.text) for clip in self.clips)}

    def doubts(self, clip: ExportClip) -> Iterator[str]:
        yield from super().doubts(clip)
        if len(self.speakers) > 1:
            yield "the list names no speaker, so all are taken for one voice: see --where speaker=NAME"

    def settings(self) -> list[str]:
        return [
            f"Point the trainer at {self.to} as an LJSpeech corpus. In Coqui:",
            f"  BaseDatasetConfig(formatter='ljspeech', path={str(self.to)!r}, meta_file_train='metadata.csv')",
        ]
