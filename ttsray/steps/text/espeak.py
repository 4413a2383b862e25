"""Text to IPA through the ``espeak-ng`` program. It is GPL, so it is called and never linked."""

import functools
import re
import shutil
import subprocess
import textwrap
from collections.abc import Sequence

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.text.languages import tag_of

_VOICES = {"en": "en-us", "zh": "cmn-latn-pinyin"}

# espeak-ng prints no punctuation, so it gets only what lies between the marks. 3.5, 1,000 and 9:30 stay whole.
_MARKS = re.compile(r'((?:[\s;!?¡¿—…"«»“”()\[\]{}]|(?<!\d)[.,:]|[.,:](?!\d))+)')
_WIDE_MARKS = str.maketrans(
    dict(zip("，、。！？；：（）「」।", [", ", ", ", ". ", "! ", "? ", "; ", ": ", *"()“”."], strict=True))
)
_OTHER_LANGUAGE = re.compile(r"\([\w-]+\)")
_BOUNDARY = "[[ptkpk]]"  # phonemes typed as such: no text gives them, since brackets are marks
_LINE_CHARS = 240  # the program reads a line 1,000 bytes at a time
_WORDS_A_MINUTE = "440"  # it makes the sound even when it prints only phonemes, and this is the least work


def program() -> str:
    if path := shutil.which("espeak-ng"):
        return path
    raise UsageError("Phonemes need the program espeak-ng, which is not on PATH. Install it: apt install espeak-ng")


@functools.cache
def has_voice(voice: str) -> bool:
    return bool(re.fullmatch(r"\w[\w-]*", voice, re.ASCII)) and not _run(voice, "").returncode


@functools.cache
def voice_for(language: str) -> str | None:
    """That of the label's region if there is one, and else that of its language."""
    tag = tag_of(language)
    code = tag.partition("-")[0]
    choices = [code] if code == "zh" else [tag, code]
    return next(filter(has_voice, (_VOICES.get(choice, choice) for choice in choices)), None)


def version() -> str:
    return subprocess.run([program(), "--version"], capture_output=True, text=True).stdout.partition("Data")[0]


def phonemes(texts: Sequence[str], voice: str) -> list[str]:
    """With stress marks and the texts' own punctuation. One call of the program serves them all."""
    pieces = [_pieces(text) for text in texts]
    phrases = list(dict.fromkeys(phrase for own in pieces for phrase in own[::2] if phrase))
    spoken = dict(zip(phrases, _speak(phrases, voice), strict=True)) if phrases else {}
    for own in pieces:
        own[::2] = [spoken.get(phrase, "") for phrase in own[::2]]
    return [" ".join("".join(own).split()) for own in pieces]


def _pieces(text: str) -> list[str]:
    """Phrases and runs of punctuation, in turn."""
    text = re.sub(r"[\x00-\x1f]", " ", text.lower() if text.isupper() else text)  # capitals would be spelled out
    first, *rest = _MARKS.split(text.translate(_WIDE_MARKS))
    pieces = [first]
    for marks, word in zip(rest[::2], rest[1::2], strict=True):
        if marks.isspace():
            pieces[-1] += f" {word}"
        else:
            pieces += [marks, word]
    return pieces


def _speak(phrases: Sequence[str], voice: str) -> list[str]:
    lines = [line for phrase in phrases for line in (_BOUNDARY, *textwrap.wrap(phrase, _LINE_CHARS))]
    done = _run(voice, "".join(f"{line}\n" for line in lines))
    boundary, _, printed = done.stdout.partition("\n")
    spoken = re.split(f"(?m)^{re.escape(boundary)}$", printed)
    if done.returncode or len(spoken) != len(phrases):
        raise TtsrayError(f"espeak-ng failed with the voice {voice}: {done.stderr.strip() or done.returncode}")
    return [" ".join(_OTHER_LANGUAGE.sub("", phrase).split()) for phrase in spoken]


def _run(voice: str, text: str) -> subprocess.CompletedProcess[str]:
    command = [program(), "-q", "--ipa", "-b", "1", "-s", _WORDS_A_MINUTE, "-v", voice]
    return subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
