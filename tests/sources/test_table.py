import csv
import gzip
import io
import random

import pytest

from tests.corpora import read, write
from ttsray.core.errors import UsageError

KETTLE, TEA = "The kettle is on.", "Tea is ready."


@pytest.fixture
def table(tmp_path):
    return lambda content, *names, **options: read(write(tmp_path, {"list.txt": content}), *names, **options)


@pytest.mark.parametrize(
    ("content", "speakers"),
    [
        (f"a|{KETTLE}\nb|{TEA}", None),
        (f"a|The kettle's on.|{KETTLE}\nb|{TEA}|{TEA}", None),
        (f"id|text|normalized_text\na|The kettle's on.|{KETTLE}\nb|{TEA}|{TEA}", None),
        (f"a;{KETTLE};{KETTLE}\nb;{TEA};{TEA}", None),
        (f"wav_name|transcript\na|{KETTLE}\nb|{TEA}", None),
        (f"a|{KETTLE}|2.31\nb|{TEA}|1", None),
        (f"a|{KETTLE}|\nb||{TEA}", None),
        (f"a|{KETTLE}|\nb|{TEA}|", None),
        (f"a||{KETTLE}\nb||{TEA}", None),
        (f"a|The kettle's on.|{KETTLE}\nb|{TEA}", None),
        (f"{KETTLE}\tclips/a.wav\n{TEA}\tclips/b.wav", None),
        (f"{KETTLE}\ta.wav\t[1, 2]\n{TEA}\tb.wav\t[3]", None),
        (f"a\t{KETTLE}\t{KETTLE}\nb\t{TEA}\t{TEA}", None),
        (f"transcription,file_name\n{KETTLE},a.wav\n{TEA},b.wav", None),
        (f"DUMMY/a.wav|4|{KETTLE}\nDUMMY/b.wav|17|{TEA}", ["4", "17"]),
        (f"a.wav|4.0|{KETTLE}\nb.wav|17.0|{TEA}", ["4", "17"]),
        (f"a|{KETTLE}|2.0\nb|{TEA}|3.0", None),
        (f"a.wav|{KETTLE}|0\nb.wav|{TEA}|0", ["0", "0"]),
        (f"a|anna|{KETTLE}\nb|Ben Lee|{TEA}", ["anna", "Ben Lee"]),
        (f"a.wav|{KETTLE}|anna|sad|1.5\nb.wav|{TEA}|ben|calm|2.0", ["anna", "ben"]),
        (f"a|anna|{{DH AH0}}|{KETTLE}\nb|ben|{{T IY1}}|{TEA}", ["anna", "ben"]),
        (f"a.wav|anna|EN|{KETTLE}\nD:\\wavs\\b.wav|ben|en|{TEA}", ["anna", "ben"]),
        (f"audio_file|text|speaker_name\nwavs/a.wav|{KETTLE}|anna\nwavs/b.wav|{TEA}|ben", ["anna", "ben"]),
        (f"client_id\tpath\tsentence_id\tsentence\tage\n9f\ta.mp3\t1e\t{KETTLE}\t\n77\tb.mp3\t2e\t{TEA}", ["9f", "77"]),
        (f"id\traw_text\tnormalized_text\tspeaker_id\na\t{KETTLE}\tthe kettle\t12\nb\t\t{TEA}\tNone", ["12", None]),
    ],
)
def test_layouts(table, content, speakers):
    expected = zip("ab", (KETTLE, TEA), speakers or [None, None], [None, None], strict=True)
    assert table(content, "id", "text", "speaker", "reason") == list(expected)


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('a|"Wait, he said\nb|and left."\nc|Fine.', ['"Wait, he said', 'and left."', "Fine."]),
        ('a|"Yes."|"Yes."\nb|"No, I|"No, I', ['"Yes."', '"No, I']),
        ('client_id\tpath\tsentence\n1\ta.mp3\t"Yes."\n2\tb.mp3\t"No', ['"Yes."', '"No']),
        ('audio_file|text\na.wav|"He said ""tea""."\nb.wav|"Open\nc.wav|shut"', ['He said "tea".', '"Open', 'shut"']),
        ('file_name,text\na.wav,"One, two\nthree"\nb.wav,Yes, you', ["One, two\nthree", "Yes, you"]),
        ('file_name,text\na.wav,"Wait\nb.wav,and left."', ['"Wait', 'and left."']),
        ('a|"One\nmore."\nb|Two.\nc|"Six', ["One\nmore.", "Two.", '"Six']),
        ('a\t"Yes, you."\nb\tTwo.\nc\t"No, I."', ["Yes, you.", "Two.", "No, I."]),
        ('"a"|"One."\n"b"|"Two."', ["One.", "Two."]),
        ("a.wav|either | or\nb.wav|Two.", ["either | or", "Two."]),
        ("a.wav|either | or", ["either | or"]),
        ("a.wav|Take it | or leave it\nb.wav|Two.\nc.wav|Six.", ["Take it | or leave it", "Two.", "Six."]),
        ("a|Take it | or leave it\nb|This | or that\nc|Six.", ["Take it | or leave it", "This | or that", "Six."]),
        ("a.wav,Well, then, go.\nb.wav,No, not now, sir.", ["Well, then, go.", "No, not now, sir."]),
        ("a.wav|anna| One more.\nb.wav|ben| Two more.", ["One more.", "Two more."]),
        ("a.wav|One more. | 4\nb.wav|Two more. | 5", ["One more.", "Two more."]),
        ("a | anna | One more.\nb | ben | Two more.", ["One more.", "Two more."]),
        ("a.wav|anna|EN|x|y\nb.wav|ben|EN|Two.\nc.wav|ben|EN|Six.", ["x|y", "Two.", "Six."]),
        ("a|One\u2028two\x85three\x0cfour", ["One\u2028two\x85three\x0cfour"]),
    ],
)
def test_texts_stay_whole(table, content, texts):
    assert table(content, "text") == texts


def test_every_field_is_a_string(table):
    assert table("0007|null\nNA|None\nx|1.50", "id", "text") == [("0007", "null"), ("NA", "None"), ("x", "1.50")]


def test_bad_rows_are_rejected_by_line_and_harm_no_others(table):
    content = f"z.wav|anna|Hm.\na.wav|{KETTLE}\n\nb.wav\nc.wav|  \n|Who?\nd\0.wav|x\na.wav|Again.\ne.wav|{TEA}"
    reasons = ["malformed_row", None, "malformed_row", "empty_text", "malformed_row", "malformed_row", "duplicate_id"]
    assert table(content.replace("d\0", "d" * 200 + "\0"), "line", "reason") == list(
        zip([1, 2, 4, 5, 6, 7, 8, 9], [*reasons, None], strict=True)
    )


@pytest.mark.parametrize(
    "content", ["a|yes|anna\nb|no|ben", "a|7|anna\nb|8|ben", "a|Good day.|Bonjour !\nb|No way.|Pas question."]
)
def test_a_doubt_is_refused_with_both_readings(table, content):
    with pytest.raises(UsageError, match=r"(?s)--columns audio,speaker,text.*--columns audio,text,speaker"):
        table(content)
    assert table(content, "text", columns="audio,text,speaker") == [line.split("|")[1] for line in content.split("\n")]
    assert table(content, "text", format="vits") == [line.split("|")[2] for line in content.split("\n")]


def test_columns_by_name_and_carried_columns(table):
    content = "Clip,Words,Text,Gender,Energy\na.wav,One.,x,f,0007"
    rows = table(content, "audio", "text", "source_text", "gender", "source_energy", columns="audio=clip,text=Words")
    assert rows == [("a.wav", "One.", "x", "f", "0007")]
    assert table("Datei;Satz\na.wav;Eins.\nb.wav;Zwei.", "text", columns="audio=Datei,text=Satz") == ["Eins.", "Zwei."]
    assert table("Seven words are in this long sentence.|a", "id", columns="text,audio") == ["a"]
    assert table("a|x|One.", "text", "speaker", columns="id,-,text") == [("One.", None)]


def test_aishell3(table):
    rows = table("SSB90010001.wav\t你 ni2 好 hao3\nSSB90020002.wav\t哪儿 nar3\n", "text", "pinyin", "speaker")
    assert rows == [("你好", "ni2 hao3", "SSB9001"), ("哪儿", "nar3", "SSB9002")]


def test_aishell3_prosody_labels(table):
    content = "# AISHELL-3\n#\nSSB90010001|ni2 hao3 % ma5 $|你好%吗$\nSSB90020002|he1 cha2 $|喝茶$\n"
    rows = table(content, "text", "pinyin", "speaker")
    assert rows == [("你好吗", "ni2 hao3 ma5", "SSB9001"), ("喝茶", "he1 cha2", "SSB9002")]


@pytest.mark.parametrize("middle", ["4", KETTLE])
def test_a_pipe_in_the_text_does_not_pass_for_a_missing_column(table, middle):
    rows = table(f"a|{middle}|{KETTLE}\nb|either | or\nc|{middle}|{KETTLE}", "text", "reason")
    assert rows == [(KETTLE, None), (None, "malformed_row"), (KETTLE, None)]


@pytest.mark.parametrize(
    "content",
    [
        "a.wav|0.5|1.5|One more.\na.wav|1.5|2|Two more.",
        "path,Start Time,End Time,text\na.wav,0.5,1.5,One more.\na.wav,1.5,2,Two more.",
        '{"path":"a.wav","begin_time":0.5,"end_time":1.5,"text":"x"}\n'
        '{"path":"a.wav","begin_time":1.5,"end_time":2,"text":"y"}',
    ],
)
def test_times_are_spans_where_rows_share_a_recording(table, content):
    assert table(content, "start_s", "end_s", "reason") == [(0.5, 1.5, None), (1.5, 2, None)]
    assert table(content.replace("a.wav", "b.wav", 1), "start_s", "end_s") == [(None, None)] * 2


CLEAN = 'file_name,text,speaker\na.wav,"Café, please.",anna\nb.wav,"He said ""tea"".",ben\n'


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "My corpus, version 2\n\n" + CLEAN,
        "My corpus||\n||\n" + CLEAN.replace(",", "|").replace("é|", "é,"),
        CLEAN.replace("file_name,text,speaker", "File Name, TEXT ,Speaker"),
        CLEAN.replace("b.wav", "\ufefffile_name,text,speaker\nb.wav"),
        'sep=;\nfile_name;text;speaker\na.wav;Café, please.;anna\nb.wav;"He said ""tea"".";ben',
        'file_name\ttext\tspeaker\na.wav\t"Café, please."\tanna\nb.wav\tHe said "tea".\tben',
    ],
)
def test_resaved_files_read_as_the_clean_one(table, content):
    assert table(content, "id", "text", "speaker") == [("a", "Café, please.", "anna"), ("b", 'He said "tea".', "ben")]


@pytest.mark.parametrize(("encoding", "text"), [("cp1252", "Café’s open."), ("gbk", "水已经开了。"), ("cp932", "お茶")])
def test_a_legacy_encoding_must_be_named(table, encoding, text):
    content = ("".join(f"clip{n}|{KETTLE}\n" for n in range(12_000)) + f"b|{text}\n").encode(encoding)
    with pytest.raises(UsageError, match=r"line 12001: .*--encoding"):
        table(content)
    assert table(content, "text", encoding=encoding)[-1] == text


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("audio_file|text\n", {}, "header but no rows"),
        ("Dear Anna,\nHello, and thanks for the tea.\nYours, Ben", {}, "not a manifest"),
        ("| File | Text |\n|---|---|\n| a | b |", {}, "not a manifest"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", {}, "not text"),
        (b"PK\x03\x04", {}, "spreadsheet"),
        (gzip.compress(b"a|One.\n" * 9, mtime=0)[:-9], {}, "damaged gzip"),
        ('// clips\n[{"id":"a1","text":"One."}]', {}, "not a manifest"),
        ("a.wav\nb.wav", {}, "no text"),
        ("file_name,label\na.wav,dog", {}, "--columns text=NAME"),
        pytest.param("a|One.\nb|" + "x" * 2_000_000, {}, "line 2: longer than the limit", id="long line"),
        ("a|One.", {"columns": "audio,speaker,text"}, "3 columns.* has 2"),
        ("a|One.", {"columns": "audio,txet"}, "no text column"),
        ("path,text\na.wav,One.", {"columns": "speaker=who"}, "no such column"),
        ("a|One.", {"format": "nemo"}, "Choose from"),
        ("a|One.", {"encoding": "hex"}, "not a known text encoding"),
    ],
)
def test_refusals_name_the_cause(table, content, options, message):
    with pytest.raises(UsageError, match=message):
        table(content, **options)


def test_without_need_of_text(table):
    assert table("a.wav\nb, c.wav", "id", "reason", need_text=False) == [("a", None), ("b, c", None)]
    assert table("a.wav|anna\nb.wav|ben", "speaker", "text", need_text=False) == [("anna", None), ("ben", None)]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_whatever_a_csv_writer_wrote_comes_back(table, separator, quoting):
    rng = random.Random(0)
    pieces = ["tea", " ", " ", '"', ",", ";", "|", "\t", "\n", "é", "'", "null"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(1, 9))).strip() or "x" for _ in range(300)]
    texts = [text for text in texts if "\n" not in text or all(line.strip() for line in text.split("\n"))]
    buffer = io.StringIO()
    rows = [(f"{n}.wav", text, "anna") for n, text in enumerate(texts)]
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows([("file_name", "text", "speaker"), *rows])
    assert table(buffer.getvalue(), "audio", "text", "speaker") == rows


def test_a_column_picks_the_channel_on_request(tmp_path):
    path = write(tmp_path, {"list.csv": "audio,text,channel\na.wav,Tea.,1\na.wav,Milk.,\nc.wav,Jam.,left\n"})
    assert read(path, "channel") == [None] * 3
    assert read(path, "channel", "reason", columns="channel=channel") == [
        (1, None),
        (None, None),
        (None, "malformed_row"),
    ]
