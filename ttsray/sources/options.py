"""The options that every command with a SOURCE takes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

import webencodings

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.text.files import codec


@dataclass(frozen=True)
class SourceOptions:
    """Values as typed on the command line."""

    format: str | None = None
    columns: str | None = None
    audio_root: str | None = None
    replace_prefix: Sequence[str] = ()
    encoding: str = "utf-8"
    cwd: str = field(default_factory=os.getcwd)
    home: str = field(default_factory=lambda: os.path.expanduser("~/"))
    """Those of whoever typed the values: a task on another node has its own."""

    recordings: bool = False
    """The rows are whole recordings, whose text stays in its file. ``read_sources`` sets this and the next."""

    language: str | None = None
    """Chooses among a recording's subtitles."""

    def __post_init__(self) -> None:
        prefixes = [self.replace_prefix] if isinstance(self.replace_prefix, str) else self.replace_prefix or ()
        object.__setattr__(self, "replace_prefix", tuple(prefixes))
        object.__setattr__(self, "format", self.format and self.format.lower())
        object.__setattr__(self, "audio_root", self.audio_root and storage.absolute(self.audio_root))

    def codec(self) -> webencodings.Encoding:
        return codec(self.encoding)

    def prefixes(self) -> list[tuple[str, str]]:
        pairs = []
        for entry in self.replace_prefix:
            old, equals, new = entry.replace("\\", "/").partition("=")
            if not equals:
                raise UsageError(f"--replace-prefix {entry} has no '='. Write OLD=NEW, such as DUMMY=/data/wavs.")
            pairs.append((old, new))
        return pairs

    def column_order(self) -> list[str] | None:
        """``--columns audio,speaker,text``: a name for each column in turn."""
        if not self.columns or "=" in self.columns:
            return None
        return [name.strip() for name in self.columns.replace("|", ",").split(",")]

    def column_choices(self) -> dict[str, str]:
        """``--columns text=sentence``: the column to use for a role."""
        if not self.columns or "=" not in self.columns:
            return {}
        entries = [entry.partition("=") for entry in self.columns.split(",")]
        if not all(equals for _, equals, _ in entries):
            raise UsageError(
                f"--columns {self.columns} mixes two forms. Write either audio,speaker,text or text=NAME,speaker=NAME."
            )
        return {role.strip().lower(): name.strip() for role, _, name in entries}
