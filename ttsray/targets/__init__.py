"""What is particular to one trainer: its export, and its collator or dataset if it has one."""

LAYOUTS = {
    "chatterbox": "ttsray.targets.chatterbox:export",
    "ttts": "ttsray.targets.ttts:export",
    "rvc": "ttsray.targets.rvc.export:export_rvc",
    "applio": "ttsray.targets.rvc.export:export_applio",
}
"""The function behind each ``--layout``, by name so that ``--help`` imports none of them.

Each takes the dataset, a selection, the folder to write and ``--models``, and returns the lines to print.
"""
