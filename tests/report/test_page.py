import base64
import io
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import scipy.signal
import soundfile

import ttsray
from tests.codec_models import tiny_mimi
from tests.in_process import run_in_process
from tests.report.corpus import SAMPLE, store, with_heard
from ttsray.cli.report import report
from ttsray.core import storage
from ttsray.core.database import Database
from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.report import excerpts, write_report
from ttsray.report.charts import histogram
from ttsray.steps.speech.mimi import Mimi
from ttsray.store.dataset import open_dataset


class Page(HTMLParser):
    def __init__(self, dataset):
        super().__init__()
        write_report(dataset)
        self.tags, self.pieces = [], []
        self.html = storage.read_bytes(f"{dataset.location}/report.html")
        self.feed(self.html.decode())
        self.text = " ".join("".join(self.pieces).split())
        self.sounds = {attrs["aria-label"]: attrs["src"] for tag, attrs in self.tags if tag == "audio"}

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.pieces.append(data)

    def sound(self, clip_id):
        data = self.sounds[f"Play {clip_id}"].removeprefix("data:audio/mpeg;base64,")
        return soundfile.read(io.BytesIO(base64.b64decode(data)))


def test_the_page_says_what_the_dataset_holds(tmp_path, demo):
    rows = [row | {"text_tokens": [1], "speech_tokens": [0, 1, 2, 3, 11]} for row in demo.values()]
    speech = {"fingerprint": "f", "columns": ["speech_tokens"], "facts": {"start_token": 10, "stop_token": 11}}
    speech["models"] = {"weights": {"reference": "some/model", "sha256": "ab" * 32}}
    rejected = [{"id": f"lost{i}", "source": "a.csv", "line": 7, "reason": "silent", "detail": "zeros"} for i in (1, 2)]
    recipe = {"name": "units", "speech": {"kind": "units", "layer": 6}}
    info = {"recipe": recipe, "parts": {"speech": speech}, "vocab_sizes": {"speech_tokens": 12}}
    page = Page(store(tmp_path, rows, rejected=rejected, **info))
    john_s = sum(row["duration_s"] for row in rows if row["speaker"] == "john")
    for fact in ("In26 clips", "Kept24 clips", "silent 2 clips", "a.csv, line 7", f"john {john_s:.1f} s", "layer 6"):
        assert fact in page.text
    assert "4 of 10 speech codes occur. Perplexity 4;" in page.text
    assert "some/model" in page.text and "ab" * 32 in page.text
    assert [tag for tag, _ in page.tags].count("circle") == 24
    assert len(page.sounds) == 3  # nothing is flagged, and there is still something to hear


def test_each_reason_in_the_manual_has_its_own_advice(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/dataset.md").read_text()
    table = manual.partition("| Reason | Meaning |")[2].partition("\n\n")[0]
    reasons = ["wrong_transcript", "unwritten_speech", *re.findall(r"`(\w+)`", table), "my_own"]
    page = Page(store(tmp_path, [{"id": "a", "duration_s": 1.0}], rejected=[{"reason": name} for name in reasons]))
    assert "text_too_long" in page.text
    assert page.text.count("A step of the recipe gave this reason") == 1


@pytest.mark.parametrize(("pad_id", "size"), [(4, 4), (0, 5)])
def test_a_pad_id_of_its_own_is_no_code(tmp_path, pad_id, size):
    rows = [{"id": "a", "duration_s": 1.0, "speech_tokens": [0, 1, 3]}]
    page = Page(store(tmp_path, rows, vocab_sizes={"speech_tokens": 5}, pad_ids={"speech_tokens": pad_id}))
    assert f"3 of {size} speech codes occur" in page.text


def test_a_flagged_clip_plays_its_own_span(tmp_path, demo):
    row = demo["cori_8"] | {"start_s": 2.0, "end_s": 3.0, "duration_s": 1.0, "speaking_s": 1.0}
    page = Page(store(tmp_path, [row]))
    assert row["text"] in page.text and "The transcript looks too long" in page.text
    heard, rate = page.sound("cori_8")
    source, source_rate = soundfile.read(row["audio"])
    expected = np.interp(2 + np.arange(len(heard)) / rate, np.arange(len(source)) / source_rate, source)
    assert len(heard) == rate and np.corrcoef(heard, expected)[0, 1] > 0.9


@pytest.mark.parametrize(("duration_s", "heard_s"), [(25, 25), (61, 60)])
def test_a_flagged_clip_plays_for_up_to_a_minute(tmp_path, duration_s, heard_s):
    soundfile.write(tmp_path / "a.wav", np.full(8000 * duration_s, 0.1), 8000)
    row = {"id": "a", "audio": str(tmp_path / "a.wav"), "duration_s": float(duration_s), "clipped_share": 0.1}
    page = Page(store(tmp_path, [row]))
    heard, rate = page.sound("a")
    assert (len(heard) / rate, "First 60 s" in page.text) == (heard_s, heard_s < duration_s)


def test_every_speaker_can_be_heard_even_one_whose_clips_are_all_flagged(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full(800, 0.1), 8000)
    clip = {"audio": str(tmp_path / "a.wav"), "duration_s": 3.0}
    rows = [clip | {"id": f"a{n}", "speaker": f"s{n}", "clipped_share": 0.1} for n in range(18)]
    rows += [clip | {"id": f"b{n}", "speaker": f"s{n}", "clipped_share": 0.0} for n in range(17)]
    html = Page(store(tmp_path, rows)).html.decode()
    played = re.findall(r'aria-label="Play (\w+)"', html.partition('id="speakers"')[2])
    assert played == [*(f"b{n}" for n in range(17)), "a17"]


def test_users_text_stays_text_and_nothing_is_fetched(tmp_path, demo):
    markup = """"'></title></style><img src=x onerror=alert(1)><script>{{ 7*7 }}</script>"""
    rows = [
        row | {"id": markup + name, "speaker": markup, "text": markup, "lost_chars": "<"} for name, row in demo.items()
    ]
    rejected = [{"id": markup, "source": markup, "line": 1, "reason": "silent", "detail": markup}]
    page = Page(store(tmp_path / "<img src=x>", rows, rejected=rejected, recipe={"name": markup, "a": {"b": markup}}))
    assert markup in page.text and not {"img", "script"} & {tag for tag, _ in page.tags}
    for _, attrs in page.tags:
        assert "onerror" not in attrs
        assert all(attrs[name].startswith(("data:", "#")) for name in ("src", "href") if name in attrs)


def test_the_page_stays_small_whatever_the_corpus(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    soundfile.write(tmp_path / "noise.wav", rng.uniform(-1, 1, 16_000 * 2), 16_000)
    bad = {"audio": str(tmp_path / "noise.wav"), "duration_s": 2.0, "rms_db": -60.0, "clipped_share": 0.1}
    rows = [
        bad | {"id": str(i), "speaker": str(i), "text": "ok", "speaker_emb": rng.normal(size=8)} for i in range(6000)
    ]
    for row in rows[:12]:
        row.update(id=row["id"] + '"' * 1_000_000, speaker=row["id"] + "<" * 1_000_000, text="&" * 1_000_000)
    page = Page(store(tmp_path / "out", rows, shard_rows=1000))
    assert len(page.html) < excerpts._BUDGET_BYTES < 8_000_000
    assert len(page.html) - sum(len(attrs["src"]) for tag, attrs in page.tags if tag == "audio") < 1_000_000
    assert "and 5,988 more" in page.text

    monkeypatch.setattr(excerpts, "_BUDGET_BYTES", 40_000)
    page = Page(store(tmp_path / "tight", rows[12:20]))
    assert 0 < sum(len(attrs["src"]) for tag, attrs in page.tags if tag == "audio") < 41_000
    assert "no room for this audio" in page.text


@pytest.mark.parametrize("blank", [["text", "speaker_emb"], ["speaker"], ["text", "speaker", "speaker_emb"]])
def test_checks_that_lack_their_columns_say_so(tmp_path, demo, blank):
    rows = [
        {name: None if name in blank else row[name] for name in row if name != "speaker_emb" or name not in blank}
        for row in demo.values()
    ]
    page = Page(store(tmp_path, rows))
    why = "the recipe makes no speaker embeddings" if "speaker_emb" in blank else "no speaker label"
    assert f"Wrong speaker not checked {why}" in page.text and "Clipping none of 24 judged" in page.text
    assert ("Transcript does not fit not checked no transcript" in page.text) == ("text" in blank)


def test_every_check_says_how_many_clips_it_judged(tmp_path, demo):
    page = Page(store(tmp_path / "lone", [row | {"speaker": name} for name, row in demo.items() if name[-1] > "5"]))
    assert "Wrong speaker not checked no other clip of that speaker" in page.text
    assert "One voice, two labels not checked no speaker has 3 clips" in page.text

    demo["lj_8"]["speaker"] = demo["lj_7"]["speaker"] = None
    demo["john_8"]["estimated_snr_db"] = 3.0
    demo["cori_8"]["duration_s"] = 0.9
    page = Page(store(tmp_path / "some", list(demo.values())))
    skipped = "no speaker label (2), too noisy (1), under 1 s of sound (1)"
    assert f"Wrong speaker none of 20 judged; not judged: {skipped}" in page.text
    assert "Noisy 1 of 23 judged; not judged: under 1 s of sound (1)" in page.text


def test_a_duplicate_is_shown_with_the_copy_that_stays(tmp_path, demo):
    page = Page(store(tmp_path, [*demo.values(), demo["lj_8"] | {"id": "the copy"}]))
    assert "The same audio as lj_8, which stays." in page.text and "This copy stays: lj_8" in page.text
    assert page.sounds["Play the copy"] == page.sounds["Play lj_8"]


def test_the_words_that_differ_are_marked(tmp_path, demo):
    row = demo["lj_1"] | {"text": "Dr. Lee bought 21 <b>red</b> plums."}
    page = Page(store(tmp_path, with_heard([row], {"lj_1": "Doctor Lee sold twenty-one b red b plums at the market"})))
    assert re.findall("<mark>(.*?)</mark>", page.html.decode())[:4] == ["bought", "", "sold", "at the market"]
    assert row["text"] in page.text


def test_clips_are_decoded_from_their_codes_where_the_model_is_at_hand(tmp_path, monkeypatch, own_cache):
    run_in_process(monkeypatch)
    model, out = tiny_mimi(tmp_path), tmp_path / "out"
    (tmp_path / "list.txt").write_text(f"{next(SAMPLE.glob('audio/lj_2.*'))}|Autumn mornings are cold.")
    ttsray.prepare(tmp_path / "list.txt", out, "mimi", settings=[f"speech.model={model}", "speaker=null", "text=null"])
    dataset, step = open_dataset(out), Mimi(model=str(model))
    (row,) = dataset.read().to_pylist()
    decode, codes = step.load_decoder(step.find_files(ModelFinder())), np.array(row["speech_codes"])
    right, wrong = (scipy.signal.resample_poly(decode(own).clip(-1, 1), 147, 160) for own in (codes, codes[:, ::-1]))
    page = Page(dataset)
    heard, _ = page.sound(f"{row['id']} decoded")
    assert np.corrcoef(heard, right)[0, 1] > 0.7 > np.corrcoef(heard, wrong)[0, 1]
    assert f"Play {row['id']}" in page.sounds and "in the first of 8 codebooks" in page.text

    (model / "model.safetensors").unlink()
    assert Page(dataset).sounds == page.sounds  # the last page's sounds serve
    (out / ".ttsray/excerpts").unlink()
    page = Page(dataset)
    assert list(page.sounds) == [f"Play {row['id']}"] and "Decoding needs" in page.text


def test_audio_that_has_vanished_leaves_a_note_and_a_warning(tmp_path, demo, capsys):
    page = Page(store(tmp_path, [row | {"audio": str(tmp_path / "gone.wav")} for row in demo.values()]))
    assert not page.sounds and "The audio cannot be played: no file at" in page.text
    report(str(tmp_path))
    assert re.fullmatch(
        r"Warning: 3 of the page's 3 clips had no audio to read\..*gone.wav.\n", capsys.readouterr().err
    )


def test_a_dataset_on_s3(s3_bucket, demo):
    demo["lj_8"]["text"] = "No."
    assert "Play lj_8" in Page(store(f"{s3_bucket}/audited", list(demo.values()))).sounds


def test_histograms_count_every_row_and_keep_their_scale():
    values = np.append(np.random.default_rng(0).uniform(1, 10, 500), 600)
    with Database() as database:
        database.add("clips", pa.table({"duration_s": [*values, np.nan, np.inf]}))
        chart = histogram(database, "duration_s", "Duration", "s")
    edges = [*np.arange(len(chart.counts)) * chart.step, np.inf]
    assert chart.counts == np.histogram(values, edges)[0].tolist()
    assert chart.summary == (values.min(), np.median(values), 600)
    assert chart.open_ended and chart.step <= 1


def test_the_command(tmp_path, demo, capsys):
    demo["lj_8"]["text"] = "No."
    store(tmp_path, list(demo.values()))
    report(str(tmp_path))
    assert capsys.readouterr().out == f"Flagged rows: speaking_rate 1.\nOpen {tmp_path}/report.html\n"
    with pytest.raises(UsageError, match=r"holds no dataset\.json"):
        report(str(tmp_path / "data"))


def test_a_report_loads_no_heavy_library(tmp_path, demo):
    store(tmp_path, list(demo.values()))
    code = "import sys, ttsray.cli.report as r; r.report(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True).stdout
    assert not {"torch", "ray", "scipy", "sklearn", "matplotlib"} & set(modules.split())
