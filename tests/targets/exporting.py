"""Export a dataset without the command line, and write small datasets for the layouts that copy stored columns."""

import pkgutil

import pyarrow as pa

from tests.datasets import write_dataset
from tests.rvc_datasets import random_clips, write_rvc_dataset
from ttsray.core.database import Database
from ttsray.core.model_files import ModelFinder
from ttsray.run.progress import Progress
from ttsray.steps.speech.content import Content
from ttsray.store.dataset import ModelRecord, PartRecord
from ttsray.store.files import write_file
from ttsray.targets import LAYOUTS
from ttsray.targets.export.request import ExportRequest
from ttsray.targets.export.run import export

TEXTS = ["你好\u2028世界", "绿色", "一天"]
CODES = [[1, 2, 3], [8191], [0, 0]]


def export_as(layout, dataset, selection, to):
    """The printed lines."""
    with Database() as database:
        request = ExportRequest(dataset, selection, to, Progress(False), database)
        return export(pkgutil.resolve_name(LAYOUTS[layout]), request)


def voice_dataset(out, model_folder, rate=40000, usual=True, features="v2", **clips):
    part = Content(model=str(model_folder))
    files = part.find_files(ModelFinder())
    models = {role: ModelRecord(reference=file.reference, sha256=file.sha256) for role, file in files.items()}
    parts = {"speech": PartRecord(fingerprint="", columns=["content"], models=models, facts={"usual": usual})}
    speech = part.model_dump() | {"features": features}
    return write_rvc_dataset(out, random_clips(rate, **clips), rate, speech, parts=parts)


def ttts_dataset(root, clean=("pinyin",), speech="melvq", audio_hashes="xyz", codes=CODES, spoken=None, **settings):
    audio = [root / "corpus/wav" / name for name in ("a.wav", "b.flac", "long.wav")]
    audio[0].parent.mkdir(parents=True, exist_ok=True)
    for path in audio:
        if not path.exists():
            path.write_text(path.name)
    nothing = pa.nulls(3, pa.string())
    table = pa.table(
        {"id": ["a", "../b", "A"], "audio": list(map(str, audio)), "text": TEXTS, "speech_tokens": codes}
        | {"duration_s": [1.0, 2.0, 3.0], "pinyin": [None, "lv4 shai3", None], "start_s": [None, None, 5.0]}
        | {"audio_member": nothing, "end_s": nothing, "channel": nothing, "audio_hash": list(audio_hashes)}
        | ({"spoken_text": spoken} if spoken else {})
    )
    assets = {"tokenizer.json": write_file(str(root / "out"), "assets/tokenizer.json", b"{}")}
    return write_dataset(
        root / "out",
        table,
        shard_rows=2,
        recipe={
            "name": "ttts",
            "text": {"kind": "voice_bpe", "clean": list(clean)},
            "speech": {"kind": speech, **settings},
        },
        parts={
            "text": {"fingerprint": "", "columns": ["text_tokens"], "assets": assets},
            "speech": {"fingerprint": "", "columns": ["speech_tokens"]},
        },
        vocab_sizes={"speech_tokens": 8192},
    )
