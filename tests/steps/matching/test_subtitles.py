import json

import pytest

from tests.matching import batch_for, matched
from ttsray.core.text_files import read_text_file
from ttsray.steps import Rejection
from ttsray.steps.matching.subtitles import parse_cues, read_subtitles

HEARD = "the tide turns at noon we have 12 crates to load fish and chips first"
WRITTEN = "The tide turns at noon. We have 12 crates to load. Fish & chips first!"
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
        f"[gulls\ncrying]\nMATE: {LINES[0]}",
        "♪ Haul away,\nhaul away ♪",
        "- (SIGHS) We have 12 crates (coughs) to load.",
        f">> {LINES[2]}",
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
}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_words(tmp_path, name):
    assert matched(tmp_path / name, FILES[name], HEARD) == [WRITTEN]
    content = read_text_file(str(tmp_path / name), "utf-8").content  # a jump would hide a line that came twice
    assert (
        read_subtitles(list(parse_cues(content)) if isinstance(content, str) else content).text.split()
        == WRITTEN.split()
    )
    assert matched(tmp_path / name, FILES[name], HEARD, column="cer") == [0]
    assert matched(tmp_path / name, FILES[name], HEARD, column="text_source", starts_s=[9000.0]) == ["subtitles"]


@pytest.mark.parametrize(
    ("cues", "heard", "written"),
    [
        (["Row on.", "Row on.", *LINES], "row on row on the tide turns at noon", f"Row on. Row on. {LINES[0]}"),
        (["Remember: 3 < 4 (as we saw last week)."], "remember 3 4 as we saw last week", None),
        (["Type &lt;b&gt; to begin."], "type b to begin", "Type <b> to begin."),
        (["<ruby>今日<rt>きょう</rt></ruby>は", "家に\nいます。"], "今日は家にいます", "今日は家にいます。"),
        ([], "is anybody there", "text_mismatch"),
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
        ([f"[SPEAKER_00]: {LINES[0]}", f"<v Speaker 2>{LINES[1]}"], [None] * 3),
        ([f"ANN: {LINES[0]}", *LINES[1:]], [None] * 3),
    ],
)
def test_speakers_that_cues_name(tmp_path, cues, names):
    assert matched(tmp_path / "a.vtt", srt(*cues), *LINES[:2], " ".join(LINES[:2]), column="cue_speaker") == names


def test_json_without_segments(tmp_path):
    assert matched(tmp_path / "a.json", json.dumps({"text": WRITTEN, "segments": []}), HEARD) == [WRITTEN]
    (tmp_path / "b.json").write_text(json.dumps({"comments": [{"text": "First!"}]}))
    with pytest.raises(Rejection, match=r"text_unreadable.*b\.json holds no segments"):
        batch_for(tmp_path / "b.json", [HEARD])
