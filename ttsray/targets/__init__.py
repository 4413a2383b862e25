"""Exports: the mechanism in ``export/``, what layouts of WAV files share in ``clips/``, and a file per trainer."""

LAYOUTS = {
    "chatterbox": "ttsray.targets.chatterbox:ChatterboxLayout",
    "ttts": "ttsray.targets.ttts:TttsLayout",
    "rvc": "ttsray.targets.rvc:RvcLayout",
    "applio": "ttsray.targets.rvc:ApplioLayout",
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
    "omnivoice": "ttsray.targets.omnivoice:OmniVoice",
    "voxcpm": "ttsray.targets.voxcpm:VoxCpm",
    "pocket-tts": "ttsray.targets.pocket_tts:PocketTts",
    "moss-tts": "ttsray.targets.moss_tts:MossTts",
    "fish": "ttsray.targets.fish:FishSpeech",
    "zipvoice": "ttsray.targets.zipvoice:ZipVoice",
    "qwen3-tts": "ttsray.targets.qwen3_tts:Qwen3Tts",
    "orpheus": "ttsray.targets.orpheus:OrpheusLayout",
}
"""The ``ExportLayout`` behind each ``--layout``, by name so that ``--help`` imports none of them."""
