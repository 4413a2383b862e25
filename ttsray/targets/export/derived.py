"""What trainers compute from exported audio, save beside it, and would go on trusting after the audio has changed."""

import os
import re
from pathlib import Path

MEL_SUFFIX = ".mel.pth"
"""Of ttts's spectrograms."""

TTTS_CLIPS = "clips"

_SPECTROGRAM_SUFFIX = ".spec.pt"  # VITS, RVC and Applio
_FISH_CLIP = re.compile(r"(train|valid|test)/[^/]+/[^/]+\.wav")
_TTTS_CODES = (".melvq.pth", ".vq.pth")


def derived_files(folder: Path, name: str) -> list[str]:
    """The paths of those that are there for one exported file. They go by its name, whichever layout wrote it."""
    path, candidates = f"{folder}/{name}", []
    audio = path.rsplit(".", 2)[0]  # if it is a file of ttts's codes
    if name.startswith(f"{TTTS_CLIPS}/"):
        if not name.endswith(_TTTS_CODES):
            candidates.append(path + MEL_SUFFIX)
        elif not os.path.lexists(audio):
            candidates.append(audio + MEL_SUFFIX)  # the codes stand for a clip that has no link to its audio
    elif _FISH_CLIP.fullmatch(name):
        candidates.append(path.removesuffix(".wav") + ".npy")
    elif name.endswith(".wav"):
        candidates.append(path.removesuffix(".wav") + _SPECTROGRAM_SUFFIX)
    # A link is the export's own, and comes and goes as its other files do.
    return [path for path in candidates if os.path.isfile(path) and not os.path.islink(path)]
