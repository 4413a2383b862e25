"""Whether a column means the same in two datasets, judged from what ``dataset.json`` holds."""

from ttsray.core.columns import Column
from ttsray.store.dataset import DatasetInfo, PartRecord

_DECLARED = {
    "vocab_size": "vocabulary sizes",
    "pad_id": "pad ids",
    "frames_per_s": "frames a second",
}
_NEUTRAL_SETTINGS = {
    *("model", "codebook", "cangjie"),  # where a file lies: files count by their content
    *("size", "seed", "fit_s"),  # how a file was fitted
    *("clean", "match_special_tokens", "language", "without_helper", "name_speaker"),  # what a tokenizer is shown
    *("raise_to_db", "prompt_s", "threshold", "precision", "batch_tokens"),
}
"""Of the built-in steps. They change which values a row gets, and not what a value stands for."""


def difference(ours: Column, theirs: Column, first: DatasetInfo, second: DatasetInfo) -> str | None:
    """What keeps a declared column of the one from being batched with the other's, or None."""
    if (ours.shape, ours.holds_integers) != (theirs.shape, theirs.holds_integers):
        return f"it is {ours.describe()} in one and {theirs.describe()} in the other"
    for field, words in _DECLARED.items():
        values = getattr(ours, field), getattr(theirs, field)
        if None not in values and values[0] != values[1]:  # the first release declared less
            return f"the {words} are {values[0]:g} and {values[1]:g}"
    return _other_maker(ours.name, first, second)


def _other_maker(name: str, first: DatasetInfo, second: DatasetInfo) -> str | None:
    section, other_section = first.section_of(name), second.section_of(name)
    if section is None or other_section is None:
        return None if section == other_section else "a step made it in one, and the other's source brought it"
    ours, theirs = first.parts[section], second.parts[other_section]
    if ours.fingerprint == theirs.fingerprint or section == other_section == "audio":  # samples are samples
        return None
    settings, other_settings = first.settings_of(name), second.settings_of(name)
    kind = settings.get("kind", "")
    if kind != other_settings.get("kind", ""):
        return f"{section}.kind is {kind} in one and {other_settings.get('kind')} in the other"
    if files := _other_files(section, ours, theirs):
        return files
    is_own = ":" in kind
    for key, value in settings.items():
        matters = is_own or key not in _NEUTRAL_SETTINGS
        if matters and value != other_settings.get(key, value):
            return f"{section}.{key} is {value!r} in one and {other_settings[key]!r} in the other"
    return f"the code or the inputs of {kind} differed" if is_own else None


def _other_files(section: str, ours: PartRecord, theirs: PartRecord) -> str | None:
    stored = [part.assets.get(part.facts.get("tokenizer", "")) for part in (ours, theirs)]
    if stored[0] and stored[1] and stored[0].sha256 == stored[1].sha256:
        return None  # one tokenizer may be given as one file or as several
    for role in ours.models | theirs.models:
        files = [part.models.get(role) for part in (ours, theirs)]
        if len({file and file.sha256 for file in files}) > 1:
            names = " and ".join(file.reference if file else "none" for file in files)
            advice = ""
            if fitted := next((file for file in files if file and "/assets/fitted/" in file.reference), None):
                advice = f". To share one, update the other dataset with --set {section}.{role}={fitted.reference}"
            return f"the {role} files differ ({names}){advice}"
    return None
