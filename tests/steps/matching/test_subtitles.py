import json
import re

import pytest

from tests.matching import batch_for, matched, rows_of
from ttsray.steps import Rejection
from ttsray.steps.matching.subtitles import parse_cues, read_subtitles
from ttsray.text.files import read_text_file

MISMATCH = "text_mismatch"
HEARD = "the tide turns at noon we have 12 crates to load fish and chips first"
WRITTEN = "The tide turns at noon. We have 12 crates to load. Fish & chips first!"
NAMES = ["Ann", "Ben"]
UNNAMED_TURN = [None, None, "two_voices"]
LINES = ["The tide turns at noon.", "We have 12 crates to load.", "Fish & chips first!"]
SRT = """\
1
00:00:01,000 --> 00:00:02,500
The tide turns
at noon.

2
00:00:02,600 --> 00:00:04,000
We have
12

3
00:00:04,100 --> 00:00:06,000
crates to load.
Fish & chips first!
"""
VTT = """\
WEBVTT - harbour

STYLE
::cue { color: white }

NOTE checked on Monday

opening
00:01.000 --> 00:02.500 line:0 align:start
<c.loud>The tide</c> turns <00:01.900>at noon.

NOTE
a remark of
two lines

second cue
00:02.600 --> 00:04.000
We have 12&nbsp;crates to load.

00:04.100 --> 00:06.000
<b>Fish &amp; chips</b> first!
"""
ASS = r"""[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:02.60,0:00:04.00,Default,,0,0,0,,We have 12\hcrates to load.{a note of the editor}
Dialogue: 0,0:00:01.00,0:00:02.50,Default,,0,0,0,,The {\i1}tide{\i0} turns\Nat noon.
Dialogue: 1,0:00:01.00,0:00:02.50,Default,,0,0,0,,{\bord3}The tide turns\Nat noon.
Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,Check this
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,{\p1}m 0 0 l 9 0{\p0}
Dialogue: 0,0:00:03.00,0:00:04.00,Sign,,0,0,0,,{\pos(9,9)}HARBOUR
Dialogue: 0,0:00:04.10,0:00:06.00,Default,,0,0,0,,Fish & chips first!
"""
TTML = """<?xml version="1.0" encoding="utf-8"?>
<tt xmlns="http://www.w3.org/ns/ttml"><body><div>
  <p begin="00:00:01.000" end="00:00:02.500">The <span style="loud">tide</span> turns<br/>at noon.</p>
  <p begin="2.6s" end="6s">We have 12 crates to load. Fish &amp; chips first!</p>
</div></body></tt>
"""
JSON3 = [
    event
    for n, line in enumerate(LINES)
    for event in (
        {"tStartMs": 2000 * n, "dDurationMs": 4000, "segs": [{"utf8": line[:4]}, {"utf8": line[4:], "tOffsetMs": 9}]},
        {"tStartMs": 2000 * n + 1990, "aAppend": 1, "segs": [{"utf8": "\n"}]},
    )
]
LONG_TEXTGRID = f"""File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 6
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "TextTier"
        name = "bell"
        xmin = 0
        xmax = 6
        points: size = 1
        points [1]:
            number = 0.9
            mark = "a ""ding"" here"
    item [2]:
        class = "IntervalTier"
        name = "sentences"
        xmin = 0
        xmax = 6
        intervals: size = 1
        intervals [1]:
            xmin = 1e-05
            xmax = 6
            text = "{WRITTEN}"
"""


def textgrid(*tiers):
    """In the short form. The intervals of a tier share 6 s evenly."""
    values = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 6, "<exists>", len(tiers)]
    for name, texts in tiers:
        values += ['"IntervalTier"', f'"{name}"', 0, 6, len(texts)]
        for n, text in enumerate(texts):
            values += [6 * n / len(texts), 6 * (n + 1) / len(texts), f'"{text}"']
    return "\n".join(map(str, values))


def srt(*texts, step_s=2):
    def clock(seconds):
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02},000"

    return "".join(f"{n + 1}\n{clock(n * step_s)} --> {clock((n + 1) * step_s)}\n{t}\n\n" for n, t in enumerate(texts))


def segments(**times):
    return [{"text": f" {line}", **times} for line in LINES]


FILES = {
    "plain.srt": SRT,
    "windows.srt": SRT.replace("\n", "\r\n").encode("utf-16"),
    "no blank lines.srt": SRT.replace("\n\n", "\n"),
    "double spaced.srt": SRT.replace("\n", "\n\n"),
    "no numbers.srt": "\n\n".join(block.partition("\n")[2] for block in SRT.split("\n\n")),
    "loose times.srt": SRT.replace(",000 -->", " ->").replace(",500", ".5 X1:40 X2:600").replace(":04,", "：04，"),
    "saved as.txt": SRT,
    "styled.srt": srt(r"{\an8}<i>The tide turns\Nat noon.</i>", f'<font color="#fff">{LINES[1]}</font>', LINES[2]),
    "for the deaf.srt": srt(
        f"[gulls\ncrying]\n- MATE: {LINES[0]}",
        "♪ Haul away,\nhaul away ♪",
        "(SIGHS) We have 12 crates (coughs) to load.",
        f"*yawns* {LINES[2]}",
    ),
    "plain.vtt": VTT,
    "returns.vtt": VTT.replace("\n", "\r"),
    "doubled returns.vtt": VTT.replace("\n", "\r\r\n"),
    "rolling.vtt": srt(
        " \n" + LINES[0], LINES[0] + "\n ", "\n".join(LINES[:2]), LINES[1] + "\n ", "\n".join(LINES[1:])
    ),
    "pauses.vtt": srt(LINES[0], "", "\n".join(LINES[:2]), "", "\n".join(LINES[1:])),
    "growing.srt": srt("The tide", "The tide turns", LINES[0], "We have", LINES[1], LINES[2]),
    "highlighted.srt": srt(*(line.replace(word, f"<u>{word}</u>") for line in LINES for word in line.split()[:3])),
    "printed.txt": "".join(f"[00:0{n}.000 --> 00:0{n}.900]  {line}\n" for n, line in enumerate(LINES)),
    "whisper.json": json.dumps({"text": "unused", "segments": segments(start=0, end=1.5, tokens=[1])}),
    "transformers.json": json.dumps({"text": "unused", "chunks": segments(timestamp=[0, None])}),
    "whisper.cpp.json": json.dumps({"transcription": segments(offsets={"from": 0, "to": 900})}),
    "youtube.json": json.dumps(segments(start="0.5", duration=float("nan"))),
    "youtube.json3": json.dumps({"wireMagic": "pb3", "events": [{"tStartMs": 0, "id": 1}, *JSON3]}),
    "podcast.json": json.dumps({"segments": [{"startTime": n, "body": w} for n, w in enumerate(WRITTEN.split())]}),
    "youtube.sbv": "".join(f"0:00:0{n}.000,0:00:0{n}.900\n{line}\n\n" for n, line in enumerate(LINES)),
    "styled.ass": ASS,
    "microdvd.sub": "{0}{25}{y:i}The tide turns|at noon.\n{26}{50}We have 12 crates to load.|Fish & chips first!\n",
    "mpl2.txt": "[0][25]/The tide turns|at noon.\n[26][50]We have 12 crates to load.|Fish & chips first!\n",
    "sami.smi": "<SAMI><BODY>" + "".join(f"<SYNC Start={n}000><P>{line}" for n, line in enumerate(LINES)) + "</BODY>",
    "spans.ttml": TTML,
    "short.TextGrid": textgrid(("Anna", LINES), ("words", ["sp", *HEARD.split()]), ("phones", ["DH", "AH"])),
    "long.TextGrid": LONG_TEXTGRID.encode("utf-16"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_words(tmp_path, name):
    assert matched(tmp_path / name, FILES[name], HEARD) == [WRITTEN]
    content = read_text_file(str(tmp_path / name), "utf-8").content  # a jump would hide a line that came twice
    script = read_subtitles(list(parse_cues(content)) if isinstance(content, str) else content).text
    assert re.sub(r"\[.*?\]|\(.*?\)|\*.*\*", "", script).split() == WRITTEN.split()
    assert matched(tmp_path / name, FILES[name], HEARD, column="cer") == [0]
    assert matched(tmp_path / name, FILES[name], HEARD, column="text_source", starts_s=[9000.0]) == ["subtitles"]


@pytest.mark.parametrize(
    ("cues", "heard", "written"),
    [
        (["Row on.", "Row on.", *LINES], "row on row on the tide turns at noon", f"Row on. Row on. {LINES[0]}"),
        (["Remember: 3 < 4 (as we saw last week)."], "remember 3 < 4 as we saw last week", None),
        (["Type &lt;b&gt; to begin."], "type <b> to begin", "Type <b> to begin."),
        (["<ruby>今日<rt>きょう</rt></ruby>は", "家に\nいます。"], "今日は家にいます", "今日は家にいます。"),
        (["His hat (however) was", "quite dry."], "his hat however was quite dry", "His hat (however) was quite dry."),
        (["His hat (however) was", "quite dry."], "his hat was quite dry", "His hat was quite dry."),
        (["It was per-", "fection, I- I think."], "it was perfection I think", "It was perfection, I- I think."),
        (
            ["we rowed to the", "far shore at ten"],
            "We rode to the far shore, at ten.",
            "We rowed to the far shore, at ten.",
        ),
        (["it was a [&nbsp;__&nbsp;] long way", "to the shore"], "it was a damn long way to the shore", MISMATCH),
        (["It was a <inaudible> long way", "to the shore."], "it was a long way to the shore", MISMATCH),
        (["It was a long way to the shore.", "[Applause]"], "It was a long way to the shore. Applause", MISMATCH),
        (["It was a long way (laughs) to the shore."], "It was a long way (laughs) to the shore.", MISMATCH),
        (["♪ Haul away for the shore ♪", LINES[0]], "haul away for the shore", MISMATCH),
        ([], "is anybody there", MISMATCH),
    ],
)
def test_what_is_spoken_stays(tmp_path, cues, heard, written):
    assert matched(tmp_path / "a.srt", srt(*cues), heard, language=None) == [written or cues[0]]


def test_times_choose_only_between_equal_lines(tmp_path):
    cues = [f"<v.loud Sailor {n}x>Aye aye, captain.\n<v Captain>Next!" for n in range(900)] + [
        f"<v Ann &amp; Co>{LINES[0]}</v>"
    ]
    heard, starts_s = ["aye aye captain"] * 3 + [LINES[0]], [0.0, 4202.0, 8898.5, 0.0]
    names = matched(tmp_path / "a.vtt", srt(*cues, step_s=10), *heard, column="cue_speaker", starts_s=starts_s)
    assert names == ["Sailor 0x", "Sailor 420x", "Sailor 890x", "Ann & Co"]


@pytest.mark.parametrize(
    ("cues", "names"),
    [
        ([f"<v Ann>{LINES[0]}\n<v Ben>{LINES[1]}", LINES[2]], ["Ann", "Ben", "two_voices"]),
        ([f"Ann Lee: {LINES[0]}", f"Ben: {LINES[1]}"], ["Ann Lee", "Ben", "two_voices"]),
        ([f"[SPEAKER_00]: {LINES[0]}", f"<v Speaker 2>{LINES[1]}"], UNNAMED_TURN),
        ([f"Host: {LINES[0]}", f"Guest: {LINES[1]}"], UNNAMED_TURN),
        ([f"ANN: {LINES[0]}", *LINES[1:]], [None] * 3),
        ([f"Ann Lee (she/her): {line}" for line in LINES], ["Ann Lee"] * 3),
        ([f"Speaker 1: {line}" for line in LINES], [None] * 3),
        # Marks without names
        ([f"- {LINES[0]}\n- {LINES[1]}"], UNNAMED_TURN),
        ([f"-{LINES[0]} -{LINES[1]}"], UNNAMED_TURN),
        ([LINES[0], f"– {LINES[1]}"], UNNAMED_TURN),
        ([f"{LINES[0]} &gt;&gt; {LINES[1]}"], UNNAMED_TURN),
        ([LINES[0], f"[Ben] {LINES[1]}"], UNNAMED_TURN),
        (["The tide", f"- turns at noon. {LINES[1]}\n- Aye."], [None] * 3),
        ([f"- {line}" for line in LINES * 4], [None] * 3),
        # A name at each turn holds until the next
        (["Ann: The tide", "turns at noon.", "Ben: We have", "12 crates", "to load."], ["Ann", "Ben", "two_voices"]),
        (["[music]", "Ben: Well?", "So.", "Ann: Look.", *LINES], ["Ann"] * 3),
        (["<v Ben>Well?", "<v Ann>Look.", *LINES], ["Ann"] * 3),
        ([">> BEN: Well?", ">> ANN: Look.", LINES[0], f">> {LINES[1]}"], ["ANN", None, "two_voices"]),
        (["Ben: Well?", "Ann: So?", "Ben: No.", "Ann: Look.", "Spoiler: no.", *LINES, "Oh.", "Ah."], [None] * 3),
        # A film names only those who are out of sight
        (["BEN: Well?", "- So?\n- No.", "ANN: Look.", *LINES], [None] * 3),
        (["Well?", "So?", "No.", "BEN: Here.", "ANN: Look.", *LINES], [None] * 3),
    ],
)
def test_speakers_that_cues_name(tmp_path, cues, names):
    assert matched(tmp_path / "a.vtt", srt(*cues), *LINES[:2], " ".join(LINES[:2]), column="cue_speaker") == names


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", json.dumps({"segments": [{"speaker": n, "body": t} for n, t in zip(NAMES, LINES, strict=False)]})),
        ("a.TextGrid", textgrid(("Ben - words", ["", LINES[1]]), ("Ann - words", [LINES[0], ""]))),
        ("a.ass", ASS.replace("2.50,Default,,", "2.50,Default,Ann,").replace(".00,Default,,", ".00,Default,Ben,")),
    ],
)
def test_speakers_that_other_formats_name(tmp_path, name, content):
    heard = *LINES[:2], " ".join(LINES[:2])
    assert matched(tmp_path / name, content, *heard, column="cue_speaker") == [*NAMES, "two_voices"]


def test_a_word_thrown_in_on_another_tier_is_a_turn(tmp_path):
    content = textgrid(("Antonella", LINES), ("Alphonse", [*[""] * 8, "Aye", *[""] * 20]))
    heard = LINES[2], f"{LINES[0]} Aye. {LINES[1]}"
    assert matched(tmp_path / "a.TextGrid", content, *heard, column="cue_speaker") == ["Antonella", "two_voices"]


def test_a_turn_costs_a_clip_that_would_be_kept_unmatched(tmp_path):
    (path := tmp_path / "a.srt").write_text(srt(f"- {LINES[0]}\n- {LINES[1]}"))
    batch = batch_for(path, ["The tide, you see, turns at noon. We have 12 crates to load."])
    assert rows_of(batch, keep_unmatched=True)[0].reason == "two_voices"


def test_json_without_segments(tmp_path):
    assert matched(tmp_path / "a.json", json.dumps({"text": WRITTEN, "segments": []}), HEARD) == [WRITTEN]
    (tmp_path / "b.json").write_text(json.dumps({"comments": [{"text": "First!"}]}))
    with pytest.raises(Rejection, match=r"text_unreadable.*b\.json holds no segments"):
        batch_for(tmp_path / "b.json", [HEARD])
