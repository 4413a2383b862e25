"""What is particular to one trainer: its export, and its collator or dataset if it has one."""

LAYOUTS = {
    "chatterbox": "ttsray.targets.chatterbox:export",
    "ttts": "ttsray.targets.ttts:export",
    "rvc": "ttsray.targets.rvc.export:export_rvc",
    "applio": "ttsray.targets.rvc.export:export_applio",
    "ljspeech": "ttsray.targets.ljspeech:LJSpeech",
    "piper": "ttsray.targets.piper:Piper",
    "xtts": "ttsray.targets.xtts:Xtts",
    "gpt-sovits": "ttsray.targets.gpt_sovits:GptSovits",
    "vits": "ttsray.targets.vits:Vits",
    "styletts2": "ttsray.targets.styletts2:StyleTts2",
    "f5": "ttsray.targets.f5:F5",
    "audiofolder": "ttsray.targets.audiofolder:AudioFolder",
    "nemo": "ttsray.targets.nemo:Nemo",
    "lhotse": "ttsray.targets.lhotse:Lhotse",
    "kaldi": "ttsray.targets.kaldi:Kaldi",
    "qwen3-tts": "ttsray.targets.qwen3_tts:Qwen3Tts",
    "orpheus": "ttsray.targets.orpheus:Orpheus",
}
"""What is behind each ``--layout``, by name so that ``--help`` imports none of them.

Each is a ``ClipLayout``, or a function that takes the dataset, a selection, the folder to write and ``--models``, and
returns the lines to print.
"""
