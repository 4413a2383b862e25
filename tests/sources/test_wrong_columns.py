"""What must not become the speaker or the text, and text that must arrive whole."""

import csv
import io
import random

import pytest

from tests.corpora import notes, read, write
from ttsray.core.errors import UsageError

KETTLE, TEA, GATE = "The kettle is on, dear.", "Tea is ready.", "Please close the garden gate at night."
RANDOM = random.Random(0)
TEXTS = [f"Tea {'and toast ' * RANDOM.randint(1, 30)}for number {n}." for n in range(600)]


def listed(folder, rows):
    return write(folder, {"list.txt": "".join("|".join(map(str, row)) + "\n" for row in rows)})


@pytest.mark.parametrize(
    ("count", "value", "cause"),
    [
        (3, lambda n, text: len(text), "follows from the text"),
        (600, lambda n, text: len(text.split()), "follows from the text"),
        (8, lambda n, text: len(text) * 1400 + n * 997, "follows from the text"),
        (600, lambda n, text: len(text) // 2 + n % 7, "follows from the text"),
        (600, lambda n, text: 7919 * n % 10007, "a new value"),
        (3, lambda n, text: [41885, 39000, 52011][n], "count samples"),
        (60, lambda n, text: f"take{min(n, 57)}x", "a new value"),
        (20, lambda n, text: "bit noisy" * (n % 9 == 0), "remarks"),
        (9, lambda n, text: "checked" if n else "Remarks", "remarks"),
        (3, lambda n, text: ["Two teas.", "Shut it.", "Go on!"][n], "sentences"),
        (3, lambda n, text: f"mels/{n}.npy", "file names"),
    ],
)
def test_a_spare_column_is_carried_and_is_no_speaker(tmp_path, count, value, cause):
    rows = [(f"c{n}.wav", text, text, value(n, text)) for n, text in enumerate(TEXTS[:count])]
    source = listed(tmp_path, rows)
    assert read(source, "text", "speaker", "column_4") == [(row[1], None, str(row[3]) or None) for row in rows]
    assert cause in notes(source) and "--columns audio,raw_text,text,speaker" in notes(source)


def test_a_translation_is_no_speaker(tmp_path):
    source = listed(tmp_path, [("a", "Der Tee zieht.", "Der Tee zieht.", KETTLE), ("b", "Tor zu!", "Tor zu!", GATE)])
    assert read(source, "speaker") == [None, None]


def test_a_number_before_an_empty_column_is_no_text(tmp_path):
    assert read(listed(tmp_path, [("a", 88, ""), ("b", 7, "")]), "text", "speaker") == [(None, "88"), (None, "7")]


def test_the_speaker_may_come_after_a_spare_column(tmp_path):
    source = listed(tmp_path, [(n, text, len(text), "anna") for n, text in enumerate([KETTLE, TEA, GATE])])
    assert read(source, "speaker") == ["anna"] * 3


@pytest.mark.parametrize(
    ("count", "path", "speaker"),
    [
        (100, lambda n: f"s{n}/0.wav", lambda n: f"s{n}"),
        (100, lambda n: f"{n}_1_1.wav", lambda n: n),
        (1200, lambda n: f"x{n + 5000}.wav", lambda n: 7 * n % 550),  # repeats only after the first 500 rows
        (100, lambda n: f"x{n}.wav", lambda n: int(len(TEXTS[n]) > 150)),  # one reads the long sentences
    ],
)
def test_real_speakers_stay(tmp_path, count, path, speaker):
    source = listed(tmp_path, [(path(n), speaker(n), TEXTS[n % 600]) for n in range(count)])
    assert read(source, "speaker") == [str(speaker(n)) for n in range(count)]


@pytest.mark.parametrize(
    ("values", "kind", "is_speaker"),
    [
        (["0", "0", "1"], "speaker numbers", True),
        (["p225", "p225", "p226"], "speaker codes", True),
        (["1.5", "2", "2.25"], "durations", False),
        (["00:00:01", "00:00:02", "00:00:04"], "times", False),
        (["a.npy", "b.npy", "c.npy"], "other files", False),
    ],
)
def test_what_nobody_said_is_no_text(tmp_path, values, kind, is_speaker):
    source = listed(tmp_path, zip(["a.wav", "b.wav", "c.wav"], values, strict=True))
    speakers = values if is_speaker else [None] * 3
    assert read(source, "text", "speaker", "reason") == [(None, speaker, "empty_text") for speaker in speakers]
    assert kind in read(source, "detail")[0] and "--columns audio,text" in notes(source)
    assert read(source, "text", columns="audio,text") == values
    assert read(source, "speaker", "reason", need_text=False) == [(speaker, None) for speaker in speakers]


@pytest.mark.parametrize(
    "content",
    [
        "a.wav|txt/a.txt\nb.wav|txt\\b.lab\nc.wav|txt/c.txt",
        "a.wav,txt/a.txt\nb.wav,txt/b.lab\nc.wav,txt/c.txt",
        "path,transcript\na.wav,txt/a.txt\nb.wav,txt/b.lab\nc.wav,txt/c.txt",
        "".join(f'{{"wav": "{name[0]}.wav", "txt": "txt/{name}"}}\n' for name in ("a.txt", "b.lab", "c.txt")),
    ],
)
def test_paths_of_transcripts_are_followed(tmp_path, content):
    source = write(tmp_path, {"list": content, "txt/a.txt": KETTLE, "txt/b.lab": TEA})
    assert read(source, "text", "reason") == [(KETTLE, None), (TEA, None), (None, "empty_text")]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        (f"0 41885 {TEA}", TEA),
        (f"0.00 2.50 {TEA}", TEA),
        (f"[0.00s -> 2.50s] {TEA}", TEA),
        (f"[00:00.000 --> 00:02.500]  {TEA}", TEA),
        (f"00:00:00,200 --> 00:00:02,500 {TEA}", TEA),
        (f"[00:00.50]{TEA}", TEA),
        (f"00:00:00 {TEA}", TEA),
        (f"[00:12.000 --> 00:14.500] {TEA}", None),
        ("请#1喝茶#4。", "请喝茶。"),
        ("Tea#1 is ready#4.", "Tea is ready."),
        ("YES <COMMA> TEA <PERIOD>", "YES, TEA."),
        *(
            (text, text)
            for text in (
                *("1914 1918 were hard years.", "10:30 is tea time.", "0 1 2 3", "(1) Boil it.", "[1, 2] is a range."),
                *(
                    "We are #1 and #2.",
                    "Play A#3 and C#4.",
                    "他排名#1。",
                    "Open notes.txt",
                    "3.5 4.5 5.5",
                    "<laugh> Tea.",
                    "0 100 or so",
                ),
            )
        ),
    ],
)
def test_stamps_and_marks(tmp_path, written, spoken):
    source = write(tmp_path, {"l.txt": f"a|{written}\nb|{KETTLE}", "alone/a.wav": 1, "alone/a.txt": written})
    for given in (source, tmp_path / "alone"):
        assert read(given, "text", "reason")[0] == (spoken, None if spoken else "malformed_row")
        assert bool(notes(given)) == (spoken not in (written, None))


def test_the_time_tokens_of_whisper(tmp_path):
    source = write(tmp_path, {"l.jsonl": '{"path": "a.wav", "text": "<|0.00|> Tea.<|1.00|><|1.20|> Now.<|2.00|>"}'})
    assert read(source, "text") == ["Tea. Now."]


@pytest.mark.parametrize(
    "content", ["#\n0.2 125 pau\n0.3 125 t\n", "1\n00:00:00,000 --> 00:00:01,000\nTea.\n", "[00:00.0]Tea\n[00:01.0]Now"]
)
def test_a_transcript_of_timed_lines_is_rejected(tmp_path, content):
    write(tmp_path, {"a.wav": 1, "a.txt": content})
    assert read(tmp_path, "text", "reason") == [(None, "malformed_row")]


def test_reported_sentences_are_no_manifest(tmp_path):
    source = write(tmp_path, {"reported.tsv": "sentence\tsentence_id\tlocale\treason\nTea.\t9f3a\ten\tgrammar\n"})
    with pytest.raises(UsageError, match="no audio column among: sentence, sentence_id"):
        read(source)


@pytest.mark.parametrize(
    "texts",
    [
        ["चाय तैयार है |", "वह गया | फिर सो गया |", "दरवाज़ा बंद करो ||"],
        ["चाय तैयार है|", "वह गया| फिर सो गया|", "क्या हुआ?"],
        ["চা তৈরি |", "দরজা বন্ধ করো |", "এসো |"],
    ],
)
@pytest.mark.parametrize(
    ("layout", "speaker"),
    [("{n}|{text}", None), ("{n}|राम|{text}", "राम"), ("{n}|{text}|{text}", None), ("{n}.wav|{text}|7", "7")],
)
@pytest.mark.parametrize("has_header", [False, True])
def test_a_full_stop_typed_as_a_pipe(tmp_path, texts, layout, speaker, has_header):
    if not layout.endswith("{text}") or layout.count("{text}") > 1:
        texts = [text.replace("||", "|") for text in texts]
    header = layout.format(n="id", text="text").replace("राम", "speaker").replace("7", "speaker").replace(".wav", "")
    lines = [header] * has_header + [layout.format(n=n, text=text) for n, text in enumerate(texts)]
    source = write(tmp_path, {"l.txt": "\n".join(lines)})
    assert read(source, "text", "speaker", "reason") == [(text, speaker, None) for text in texts]


def test_a_full_stop_after_an_english_word(tmp_path):
    texts = ["चाय तैयार है |", "वह गया | Then he slept |", "बंद करो |"]
    assert read(listed(tmp_path, enumerate(texts)), "text") == texts


def test_a_folder_whose_list_has_no_text_says_so(tmp_path):
    write(tmp_path, {"train_list.txt": "a.wav|0\nb.wav|1", "a.wav": 1, "b.wav": 1})
    with pytest.raises(UsageError, match=r"train_list\.txt seems to hold numbers"):
        read(tmp_path)


def test_an_empty_last_column_is_no_full_stop(tmp_path):
    source = write(tmp_path, {"l.txt": "a|चाय तैयार है।|\nb|वह गया।|\nc|बंद करो|"})
    assert read(source, "text") == ["चाय तैयार है।", "वह गया।", "बंद करो"]


@pytest.mark.parametrize("mark", ",;")
@pytest.mark.parametrize("cut", [True, False], ids=["cut at the mark", "one column"])
@pytest.mark.parametrize("layout", ["{n}|{text}", "{n}.wav|anna|{text}", "{n}.wav\t{text}", "{n}|{text}|{text}"])
@pytest.mark.parametrize("copies", [1, 200])
def test_a_list_that_a_spreadsheet_saved_again(tmp_path, mark, cut, layout, copies):
    texts = [f"Well{mark} yes{mark} it is.", TEA, f'He said "tea"{mark} twice.'] * copies
    lines = [layout.format(n=f"c{n}", text=text) for n, text in enumerate(texts)]
    rows = [line.split(mark) if cut else [line] for line in lines]
    width, saved = max(map(len, rows)), io.StringIO()
    csv.writer(saved, delimiter=mark).writerows(row + [""] * (width - len(row)) for row in rows)
    source = write(tmp_path, {"metadata.csv": saved.getvalue()})
    assert read(source, "id", "text") == [(f"c{n}", text) for n, text in enumerate(texts)]
    assert "spreadsheet" in notes(source)


def test_a_sentence_may_end_in_a_comma(tmp_path):
    texts = ["Printing,", TEA, "and so, in time,"]
    assert read(listed(tmp_path, enumerate(texts)), "text") == texts
