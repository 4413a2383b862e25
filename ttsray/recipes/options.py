"""Options of the commands that stand for settings of a recipe. A dataset remembers them as it does any ``--set``."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class StepOption(NamedTuple):
    help: str
    settings: tuple[str, ...]


STEP_OPTIONS = {
    "check_transcripts": StepOption(
        "Flag the transcripts that Whisper hears differently.", ("asr.kind=whisper", "asr_check.kind=compare")
    ),
    "check_quality": StepOption(
        "Score each clip's quality, and flag music or other sound under the speech.", ("quality.kind=dnsmos",)
    ),
    "word_times": StepOption("Find each word's time, and the text as it was spoken.", ("words.kind=words",)),
}
"""Each is a flag of ``prepare`` and ``update`` that adds steps to any recipe, and a keyword of their functions."""


def step_settings(chosen: Mapping[str, bool]) -> list[str]:
    if unknown := chosen.keys() - STEP_OPTIONS.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    settings = [setting for name, option in STEP_OPTIONS.items() if chosen.get(name) for setting in option.settings]
    return list(dict.fromkeys(settings))


def transcribe_settings(
    model: str | None, language: str | None, speakers: int | Iterable[int | str] | None
) -> list[str]:
    """For the options that ``transcribe`` and ``update`` share. A count of speakers is ``N`` or ``PATH=N``."""
    values = {"asr.model": model, "audio.language": language}
    counts = [speakers] if isinstance(speakers, int | str) else speakers
    for count in counts or ():
        place, _, number = str(count).rpartition("=")
        values[f"audio.speakers_in.{place}" if place else "audio.speakers"] = number
    return [f"{key}={value}" for key, value in values.items() if value is not None]
