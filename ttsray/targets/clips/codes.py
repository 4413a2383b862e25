"""For layouts whose trainer reads a codec's codes, which only that codec's recipe can have made."""

import shlex
from collections.abc import Sequence

from ttsray.core.errors import UsageError
from ttsray.targets.export.request import ExportRequest

CODES = "speech_codes"


def require_codes(request: ExportRequest, trainer: str, recipe: str, kind: str, others: Sequence[str] = ()) -> None:
    """Another codec's codes may have the same shape, and would train a model that says nothing."""
    dataset = request.dataset
    found = dataset.info.settings_of(CODES).get("kind")
    if missing := [name for name in (CODES, *others) if name not in dataset.columns]:
        problem = f"has no {' or '.join(missing)}"
    elif found != kind:
        problem = f"has codes of the kind {found}, not {kind}"
    else:
        return
    raise UsageError(
        f"{dataset.location} {problem}, so {trainer} cannot train on it. Encode its clips, and export the result:\n"
        f"  ttsray prepare {shlex.quote(dataset.location)} --out {recipe}-data --recipe {recipe}"
    )
