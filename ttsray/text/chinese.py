"""Chinese in the script that a language's tag asks for."""

import functools
import re
from typing import Any

from ttsray.text.languages import code_of

SIMPLIFIED, TRADITIONAL = "Hans", "Hant"

_USUAL = {"zh": SIMPLIFIED, "yue": TRADITIONAL}
_BY_SUBTAG = {  # a script goes before a region
    **{"hans": SIMPLIFIED, "simplified": SIMPLIFIED, "hant": TRADITIONAL, "traditional": TRADITIONAL},
    **{"tw": TRADITIONAL, "hk": TRADITIONAL, "mo": TRADITIONAL, "cn": SIMPLIFIED, "sg": SIMPLIFIED},
}
_CONVERSIONS = {SIMPLIFIED: "t2s", TRADITIONAL: "s2tw"}


def script_of(language: str | None) -> str | None:
    """None unless it is Mandarin or Cantonese."""
    if not (usual := _USUAL.get(code_of(language) or "")):
        return None
    subtags = re.split(r"[\W_]+", (language or "").casefold())
    return next((script for subtag, script in _BY_SUBTAG.items() if subtag in subtags), usual)


def with_script(code: str | None, script: str | None) -> str | None:
    """A tag that names the script only where the code does not imply it."""
    return f"{code}-{script}" if script and _USUAL.get(code or "", script) != script else code


def in_script(text: str, language: str | None) -> str:
    """Only characters change, never the choice of words. Other languages stay as they are."""
    script = script_of(language)
    return str(_converter(script).convert(text)) if script else text


@functools.cache
def _converter(script: str) -> Any:
    import opencc

    return opencc.OpenCC(_CONVERSIONS[script])
