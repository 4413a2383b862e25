"""Well-known corpora, laid out as their archives unpack. All sentences are invented."""

import json
import unicodedata

import pytest

from tests.corpora import notes, read, write
from ttsray.cli.plain_text import is_plain
from ttsray.core.errors import UsageError
from ttsray.sources import SourceOptions

LIBRISPEECH = {
    "dev-clean/84/121/84-121.trans.txt": "84-121-0000 THE KETTLE IS ON\n84-121-0001 TEA\n",
    "dev-clean/84/121/84-121-0000.flac": 1,
    "dev-clean/84/121/84-121-0001.flac": 1,
    "test-other/7/30/7-30.trans.txt": "7-30-0000 NO SUGAR\n",
    "test-other/7/30/7-30-0000.flac": 1,
    "SPEAKERS.TXT": "; Readers\n84   | F | dev-clean        | 8.02  | Anna\n7    | M | test-other       | 8.0  | Ben\n",
}
MLS = {
    "mls_german_opus/dev/transcripts.txt": "12_34_000000\tder tee ist fertig\n56_7_000001\tohne zucker\n",
    "mls_german_opus/dev/segments.txt": "12_34_000000\thttp://example.invalid/a.mp3\t1.5\t12.5\n",
    "mls_german_opus/dev/audio/12/34/12_34_000000.opus": 1,
    "mls_german_opus/dev/audio/56/7/56_7_000001.opus": 1,
    "mls_german_opus/metainfo.txt": "SPEAKER | GENDER | PARTITION\n12 | F | dev\n",
}
ARCTIC = {
    "cmu_us_bdl_arctic/etc/txt.done.data": '( arctic_a0001 "Tea, \\"please\\"." )\n',
    "cmu_us_bdl_arctic/wav/arctic_a0001.wav": 1,
    "cmu_us_bdl_arctic/lab/arctic_a0001.lab": "#\n0.2 125 pau\n0.3 125 t\n",
    "cmu_us_slt_arctic/etc/txt.done.data": '( arctic_a0001 "Tea, please." )\r\n',
    "cmu_us_slt_arctic/wav/arctic_a0001.wav": 1,
}
JSUT = {
    "basic5000/transcript_utf8.txt": "BASIC5000_0001:お茶は10:30です。\n",
    "basic5000/recording_info.txt": "BASIC5000_0001:20170101\n",
    "basic5000/wav/BASIC5000_0001.wav": 1,
    "travel1000/transcript_utf8.txt": "TRAVEL1000_0001:駅はどこですか。\n",
    "travel1000/wav/TRAVEL1000_0001.wav": 1,
}
KSS = {
    "transcript.v.1.4.txt": f"1/1_0000.wav|차 2잔.|차 두 잔.|{unicodedata.normalize('NFD', '차 두 잔.')}|1.5|Teas.\n",
    "kss/1/1_0000.wav": 1,
}
BAKER = {
    "ProsodyLabeling/000001-010000.txt": "000001\t请#1喝茶#4。\r\n\tqing3 he1 cha2\r\n000002\t好#4。\r\n\thao3\r\n",
    "Wave/000001.wav": 1,
    "Wave/000002.wav": 1,
}
FLEURS = {
    "en_us/dev.tsv": '7\t101.wav\t"""Tea,"" I said."\ttea i said\tt e a | i | s a i d |\t8000\tFEMALE\n'
    '7\t102.wav\t"Tea.\ttea\tt e a |\t8000\tMALE\n',
    "en_us/audio/dev/101.wav": 1,
    "en_us/audio/dev/102.wav": 1,
}
SEGMENTS = [
    {"sid": "P1_S0", "speaker": "N/A", "begin_time": 0, "end_time": 1, "text_tn": "YES <COMMA> TEA <PERIOD>"},
    {"sid": "P1_S1", "speaker": "anna", "begin_time": 1.5, "end_time": 2, "text_tn": "WHY <NOISE> <QUESTIONMARK>"},
]


def gigaspeech(segments, **dump):
    audios = [{"aid": "P0", "path": "audio/P0.opus", "segments": []}, {"path": "audio/P1.opus", "segments": segments}]
    return {"GigaSpeech.json": json.dumps({"dataset": "GigaSpeech", "audios": audios}, **dump), "audio/P1.opus": 3}


CASES = {
    "librispeech": (
        LIBRISPEECH,
        [("84-121-0000", "THE KETTLE IS ON", "84"), ("84-121-0001", "TEA", "84"), ("7-30-0000", "NO SUGAR", "7")],
    ),
    "mls": (MLS, [("12_34_000000", "der tee ist fertig", "12"), ("56_7_000001", "ohne zucker", "56")]),
    "arctic": (ARCTIC, [("bdl/arctic_a0001", 'Tea, "please".', "bdl"), ("slt/arctic_a0001", "Tea, please.", "slt")]),
    "jsut": (JSUT, [("BASIC5000_0001", "お茶は10:30です。", None), ("TRAVEL1000_0001", "駅はどこですか。", None)]),
    "kss": (KSS, [("1_0000", "차 두 잔.", None)]),
    "baker": (BAKER, [("000001", "请喝茶。", None), ("000002", "好。", None)]),
    "fleurs": (FLEURS, [("101", '"Tea," I said.', None), ("102", '"Tea.', None)]),
    "gigaspeech": (gigaspeech(SEGMENTS, indent=2), [("P1_S0", "YES, TEA.", None), ("P1_S1", "WHY?", "anna")]),
}


@pytest.mark.parametrize("name", CASES)
def test_as_a_folder_and_by_its_list(tmp_path, name):
    files, expected = CASES[name]
    first_list = write(tmp_path / "corpus", files)
    expected = [(*row, None) for row in expected]
    columns = ("id", "text", "speaker", "reason")
    assert read(tmp_path, *columns, locate=True) == read(tmp_path / "corpus", *columns, locate=True) == expected
    assert "passed over" not in notes(tmp_path)
    rows = read(first_list, *columns, locate=True)
    assert rows == expected[: len(rows)] == read(first_list, *columns, locate=True, format=name)
    assert not is_plain(str(first_list), SourceOptions())


@pytest.mark.parametrize(
    ("files", "first"),
    [
        (LIBRISPEECH, {"split": "dev-clean"}),
        (MLS, {"language": "de", "split": "dev"}),
        (KSS, {"raw_text": "차 2잔.", "duration": "1.5", "translation": "Teas.", "language": "ko"}),
        (BAKER, {"pinyin": "qing3 he1 cha2", "prosody": "请#1喝茶#4。"}),
        (FLEURS, {"normalized_text": "tea i said", "gender": "FEMALE", "language": "en_us", "split": "dev"}),
        (gigaspeech(SEGMENTS[1:]), {"start_s": 1.5, "end_s": 2}),
    ],
)
def test_other_columns(tmp_path, files, first):
    write(tmp_path, files)
    assert read(tmp_path)[0].items() >= first.items()


def test_columns_may_be_chosen_or_stated(tmp_path):
    source = write(tmp_path, KSS)
    assert read(source, "text", columns="text=raw_text") == ["차 2잔."]
    assert read(source, "text", columns="audio,-,-,-,-,text") == ["Teas."]


def test_a_damaged_entry_is_one_rejection(tmp_path):
    text = "000001\t好#4。\n\thao3\n\tcha2\n000002\t茶#4。\n000003\t请#4。\n\tqing3\n"
    assert read(write(tmp_path, {"labels.txt": text}), "line", "pinyin", "reason") == [
        (1, "hao3", None),
        (3, None, "malformed_row"),
        (4, None, None),
        (5, "qing3", None),
    ]
    source = write(tmp_path, {"1-2.trans.txt": "1-2-0 TEA\n???\n1-2-1\n"})
    assert read(source, "reason") == [None, "malformed_row", "empty_text"]
    source = write(tmp_path, gigaspeech([SEGMENTS[0] | {"text_tn": "<MUSIC>"}, {"sid": "x", "text_tn": "TEA"}]))
    assert read(source, "reason") == ["empty_text", "malformed_row"]


def test_a_recording_of_gigaspeech_may_list_over_a_megabyte(tmp_path):
    segments = [SEGMENTS[0] | {"sid": f"S{n}", "text_raw": "tea " * 500} for n in range(700)]
    assert read(write(tmp_path, gigaspeech(segments)), "id") == [f"S{n}" for n in range(700)]


def test_what_a_user_wrote_into_a_corpus_outranks_its_list(tmp_path):
    write(tmp_path, LIBRISPEECH)
    paths = ["dev-clean/84/121/84-121-0000", "dev-clean/84/121/84-121-0001", "test-other/7/30/7-30-0000"]
    assert read(tmp_path, "id", "speaker", need_text=False) == list(zip(paths, ["84", "84", "7"], strict=True))
    write(tmp_path, {f"{paths[0]}.lab": "The kettle is on."})
    assert read(tmp_path, "id", "text") == [
        (paths[0], "The kettle is on."),
        ("84-121-0001", "TEA"),
        ("7-30-0000", "NO SUGAR"),
    ]


def test_the_subsets_of_one_voice_are_no_speakers_without_text_either(tmp_path):
    write(tmp_path, JSUT)
    assert read(tmp_path, "speaker", need_text=False) == [None, None]


def test_timit(tmp_path):
    files = {
        "TIMIT/TRAIN/DR1/FANN0/SA1.WAV": 1,
        "TIMIT/TRAIN/DR1/FANN0/SA1.TXT": "0 46797 The kettle is on.\n",
        "TIMIT/TRAIN/DR1/FANN0/SA1.PHN": "0 3050 h#\n3050 4559 dh\n",
        "TIMIT/TRAIN/DR1/MBEN0/SA1.WAV": 1,
        "TIMIT/TRAIN/DR1/MBEN0/SA1.TXT": "2240 30000 Tea is ready.\n",
    }
    write(tmp_path, files)
    assert read(tmp_path, "text", "speaker", "split") == [
        ("The kettle is on.", "FANN0", "TRAIN"),
        ("Tea is ready.", "MBEN0", "TRAIN"),
    ]


def test_emilia(tmp_path):
    name = "EN_B00000_S00001_W00000"
    about = {"wav": "old/x.mp3", "text": " Tea.", "speaker": "EN_B00000_S00001", "language": "en", "dnsmos": 3.2}
    files = {f"EN-B000000/{name}{n}.mp3": 1 for n in range(3)}
    write(tmp_path, files | {f"EN-B000000/{name}0.json": json.dumps(about | {"id": f"{name}0"}, indent=1)})
    write(tmp_path, {f"EN-B000000/{name}1.json": "{"})
    for source in (tmp_path, tmp_path / "*/*"):
        rows = read(source, "id", "text", "speaker", "language", "dnsmos", "reason", locate=True)
        assert rows[0] == (f"{name}0", "Tea.", "EN_B00000_S00001", "en", 3.2, None)
        assert [row[-1] for row in rows[1:]] == ["malformed_row", "empty_text"]
    assert read(tmp_path, "speaker", need_text=False) == ["EN_B00000_S00001"] * 3


def test_json_beside_a_clip_is_the_last_resort(tmp_path):
    write(tmp_path, {"a.wav": 1, "a.json": '{"gain": 3}'})
    with pytest.raises(UsageError, match="no transcripts"):
        read(tmp_path)
    write(tmp_path, {"a.json": '{"id": "x", "text": "Tee."}', "a.txt": "Tea."})
    assert read(tmp_path, "id", "text") == [("a", "Tea.")]
