"""The steps that this process has loaded. A worker loads each one once."""

from typing import Any

from ttsray.core.errors import TtsrayError
from ttsray.recipes.node import Node
from ttsray.run import gpu

_LOADED: dict[str, tuple[object, Any]] = {}


def has(node: Node, device: str = "cpu") -> bool:
    return node.name in _LOADED and _LOADED[node.name][0] == _key(node, device)


def load(node: Node, device: str = "cpu") -> Any:
    """What the part's ``load`` gives. A worker outlives a run, so a section's last version makes way for its next."""
    if not has(node, device):
        _LOADED.pop(node.name, None)
        part: Any = node.section.part
        with node.section.answering("failed to load"), gpu.explaining_faults():
            function = part.load(node.files, device if node.place == "device" else "cpu")
        if not callable(function):
            raise TtsrayError(f"{node.section.title} has a load that gave {function!r:.60}. It must give a function.")
        _LOADED[node.name] = _key(node, device), function
    return _LOADED[node.name][1]


def forget() -> None:
    """Give back the models' memory, in a process that goes on to other work."""
    _LOADED.clear()


def _key(node: Node, device: str) -> object:
    return node.section, node.files, device
