"""The languages that Whisper knows, and the labels that corpora give them."""

import functools
import re

import pyarrow as pa
import pyarrow.compute as pc

from ttsray.core.tables import Cells

# Whisper's code, then the English name, then other names and three-letter ISO 639 codes.
_TABLE = """
af afrikaans afr; am amharic amh; ar arabic ara arb العربية; as assamese asm; az azerbaijani aze;
ba bashkir bak; be belarusian bel; bg bulgarian bul; bn bengali bangla ben; bo tibetan bod tib;
br breton bre; bs bosnian bos; ca catalan valencian cat; cs czech ces cze čeština; cy welsh cym wel;
da danish dan dansk; de german deu ger deutsch; el greek ell gre; en english eng 英语 英文;
es spanish castilian spa español espanol; et estonian est; eu basque eus baq; fa persian farsi fas per pes;
fi finnish fin suomi; fo faroese fao; fr french fra fre français francais; gl galician glg; gu gujarati guj;
ha hausa hau; haw hawaiian; he hebrew heb iw; hi hindi hin हिन्दी हिंदी; hr croatian hrv; ht haitian hat;
hu hungarian hun magyar; hy armenian hye arm; id indonesian ind; is icelandic isl ice;
it italian ita italiano; ja japanese jpn jp 日本語 日语 日文; jw javanese jav jv; ka georgian kat geo;
kk kazakh kaz; km khmer khm; kn kannada kan; ko korean kor kr 한국어 韩语 韩文; la latin lat; lb luxembourgish ltz;
ln lingala lin; lo lao; lt lithuanian lit; lv latvian lav; mg malagasy mlg; mi maori mri; mk macedonian mkd;
ml malayalam mal; mn mongolian mon; mr marathi mar; ms malay msa; mt maltese mlt; my burmese myanmar mya;
ne nepali nep npi; nl dutch flemish nld dut nederlands; nn nynorsk nno; no norwegian nor nb nob norsk;
oc occitan oci; pa punjabi panjabi pan; pl polish pol polski; ps pashto pus;
pt portuguese por português portugues; ro romanian moldovan ron rum; ru russian rus русский; sa sanskrit san;
sd sindhi snd; si sinhala sinhalese sin; sk slovak slk; sl slovenian slovene slv; sn shona sna;
so somali som; sq albanian sqi; sr serbian srp; su sundanese sun; sv swedish swe svenska; sw swahili swa swh;
ta tamil tam; te telugu tel; tg tajik tgk; th thai tha ไทย; tk turkmen tuk; tl tagalog filipino tgl fil;
tr turkish tur türkçe; tt tatar tat; uk ukrainian ukr українська; ur urdu urd; uz uzbek uzb;
vi vietnamese vie; yi yiddish yid; yo yoruba yor; yue cantonese 粤语 粵語;
zh chinese mandarin zho chi cmn cn 中文 汉语 漢語 普通话
"""
_ENTRIES = [entry.split() for entry in _TABLE.split(";")]
_CODES = {label: entry[0] for entry in _ENTRIES for label in entry}
_NO_LANGUAGE = ("", "auto", "mul", "und", "unknown")

LANGUAGES = {code: name.capitalize() for code, name, *_ in _ENTRIES}
"""The English name of each of Whisper's codes."""


def code_of(label: str | None) -> str | None:
    """Whisper's code for a label such as ``en-US``, ``ZH``, ``deu`` or ``Brazilian Portuguese``, if it has one."""
    first, *others = re.split(r"[\s_\-(),.]+", (label or "").strip().casefold())
    # A later part counts only as a name: the ``br`` of ``xx-BR`` is a country.
    names = [part for part in others if len(part) > 3]
    return next((_CODES[part] for part in [first, *names] if part in _CODES), None)


def code_or_label(label: str | None) -> str | None:
    """Whisper's code, or else the label itself if it names a language at all."""
    return None if (label or "").strip().casefold() in _NO_LANGUAGE else code_of(label) or label


def codes_of(labels: Cells) -> Cells:
    """``code_or_label`` of each."""
    distinct = pc.unique(labels)
    return pa.array(map(code_or_label, distinct.to_pylist()), pa.string()).take(pc.index_in(labels, distinct))


@functools.cache
def tag_of(label: str) -> str:
    """The code, with the region if the label has one: ``en_US`` gives ``en-us``, and ``English`` gives ``en``."""
    label = re.sub(r"[\W_]+", "-", label.lower()).strip("-")
    if label in ("zh-yue", "zh-hk"):
        return "yue"
    first, dash, rest = label.partition("-")
    code = code_of(first)
    return code + dash + rest if code else code_of(label) or label
