import pytest

import ttsray
from tests.in_process import run_in_process
from tests.speech_models import SAMPLE
from ttsray.store.dataset import open_dataset

FERRY = "The ferry leaves at a quarter past 6."
ORANGES = "Nobody could explain why the kitchen smelled of oranges."
JACKET = "Please bring a jacket, because the evenings turn cold by the lake."


@pytest.mark.download
def test_wrong_transcripts_are_found_and_corrected_ones_judged_again_without_whisper(tmp_path, monkeypatch):
    run_in_process(monkeypatch)

    def check(texts, *settings, **options):
        lines = [f"{SAMPLE}/audio/{name}.flac|{text}\n" for name, text in texts.items()]
        (tmp_path / "list.csv").write_text("".join(["audio|text\n", *lines]))
        options |= {"check_transcripts": True, "settings": ["asr.model=openai/whisper-tiny", *settings]}
        summary = ttsray.prepare(tmp_path / "list.csv", tmp_path / "out", "clips", progress=False, **options)
        rows = open_dataset(tmp_path / "out").read(["id", "asr_text", "cer", "transcript_fault"]).to_pylist()
        return summary.rows_encoded, {row["id"]: row for row in rows}

    texts = {"john_2": FERRY, "lj_3": JACKET, "cori_4": JACKET.removesuffix(" the lake.")}
    encoded, rows = check(texts)
    assert encoded == 3
    assert rows["lj_3"]["asr_text"] == ORANGES
    assert rows["john_2"]["cer"] < 0.1 < rows["cori_4"]["cer"] < 0.3 < rows["lj_3"]["cer"]
    faults = [rows[id]["transcript_fault"] for id in texts]
    assert faults == [None, "other words are spoken", "the text lacks words at the end"]

    encoded, rows = check(texts, "asr_check.max_cer=0.05")
    assert (encoded, rows["cori_4"]["transcript_fault"]) == (0, "other words are spoken")

    # One is mended in the manifest, and the other in a corrections file.
    (tmp_path / "corrections.tsv").write_text(f"id\ttext\ncori_4\t{JACKET}\n")
    mended = texts | {"lj_3": ORANGES}
    encoded, rows = check(mended, "asr_check.max_cer=0.3", corrections=tmp_path / "corrections.tsv")
    assert encoded == 0
    assert [row["transcript_fault"] for row in rows.values()] == [None] * 3
    assert rows["lj_3"]["cer"] == rows["cori_4"]["cer"] == 0
