"""The voices of the espeak-ng that Piper ships, and ZipVoice with it."""

_OTHER_NAMES = {"en": "en-us", "en-gb": "en", "no": "nb", "pt-br": "pt-br", "zh": "cmn"}
_SAME_NAME = """ab af am an ar as az ba be bg bn bpy bs ca chr crh cs cv cy da de el eo es et eu fa fi fo fr ga gd gn
    grc gu hak haw he hi hr ht hu hy ia id io is it ja ka kaa kk kl kn ko kok ku ky la lb lt ltg lv mi mk ml mn mr ms
    mt my nci ne nl nog om or pa pap pl ps pt qu quc ro ru rup sd shn si sk sl smj sq sr sv sw ta te th ti tk tn tr tt
    ug uk ur uz vi yue"""
VOICES = {code: code for code in _SAME_NAME.split()} | _OTHER_NAMES
"""By language. That espeak-ng stops at any other name."""


def voice_of(tag: str) -> str:
    """That of the tag's region if there is one, and else that of its language."""
    return VOICES.get(tag) or VOICES[tag.partition("-")[0]]
