"""The kind ``labels``: a clip's speaker is whom the source names, or the subtitles, or else its voice's label."""

from ttsray.core.columns import Column
from ttsray.steps.step import Batch, Files, Run, Step

_NAMED_BY = ["source_speaker", "cue_speaker", "voice"]


class SpeakerLabels(Step):
    kind: str = "labels"

    is_quick = True

    def inputs(self) -> list[str]:
        return _NAMED_BY

    def outputs(self) -> list[Column]:
        return [Column("speaker", "string")]

    def load(self, files: Files, device: str) -> Run:
        def run(batch: Batch) -> Batch:
            rows = zip(*(batch[name] for name in _NAMED_BY), strict=True)
            return {"speaker": [next(filter(None, names), None) for names in rows]}

        return run
