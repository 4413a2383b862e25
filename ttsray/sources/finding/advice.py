"""What to tell a user whose audio is not where the manifest says."""

import itertools
import posixpath
import shlex

from ttsray.sources.finding.walk import walk
from ttsray.sources.names import is_absolute, is_audio, stem

_MAX_FOLDERS = 300


def missing_audio_advice(source: str, written: str, tried: str) -> list[str]:
    """Sentences that show a path that was tried, and the option that would fix it."""
    path = written.replace("\\", "/")
    lines = [f"Most of the audio of {source} was not found. For {written}, this was tried first: {tried}"]
    if found := _search(posixpath.dirname(source), stem(posixpath.basename(path))):
        old, new = path.split("/")[:-1], found.split("/")[:-1]
        while old and old[-1] == new[-1] and len(new) > 1:
            del old[-1], new[-1]
        fix = f"--audio-root {shlex.quote('/'.join(new))}"
        if old:
            fix = f"--replace-prefix {shlex.quote('/'.join(old) + '/=' + '/'.join(new) + '/')} (or {fix})"
        return [*lines, f"There is a file of that name at {found}. If it is the one, add {fix}"]
    first_folder = path.partition("/")[0] if "/" in path else "OLD"
    old_prefix = posixpath.dirname(path) if is_absolute(path) else first_folder
    return [
        *lines,
        "Add --audio-root DIR with the folder that holds the audio, "
        f"or rewrite the start of the paths with --replace-prefix {shlex.quote(old_prefix + '=NEW')}",
    ]


def _search(folder: str, name: str) -> str | None:
    """Look near the manifest: below its folder, then beside it."""
    for root in (folder, posixpath.dirname(folder)):
        try:
            for place, _, files in itertools.islice(walk(root), _MAX_FOLDERS):
                if found := next((file for file in files if is_audio(file) and stem(file) == name), None):
                    return f"{place}/{found}"
        except (OSError, ValueError):  # a hint is not worth a failure
            continue
    return None
