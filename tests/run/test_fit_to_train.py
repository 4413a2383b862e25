"""Wrong rows, and a source's dev and test rows, reach no trainer unless the user asks."""

import json
import re
import warnings

import numpy as np
import pytest
import torch

from tests.projects import find_problems
from tests.targets.clip_corpus import export, prepare, prepared, tone
from ttsray import UsageError
from ttsray.report import write_report
from ttsray.review.session import Session
from ttsray.steps import Column, Step
from ttsray.store import upgrade
from ttsray.store.dataset import open_dataset
from ttsray.store.split import draw_sides
from ttsray.train import BucketSampler, SpeechDataset, SpeechLoader

pytestmark = pytest.mark.usefixtures("own_cache")

ROWS = [
    {"id": "fine", "text": "a fine one"},
    {"id": "also", "text": "also fine"},
    {"id": "wrong", "text": "wrong words"},
    {"id": "long", "text": "far too long for the trainer to keep"},
    {"id": "dev", "text": "held back", "split": "dev"},
    {"id": "test", "text": "held back too", "split": "test"},
    {"id": "copy", "text": "held back", "path": "4.wav"},
]


class Judge(Step):
    """Stands for the recogniser and the tokenizer."""

    is_quick = True

    def inputs(self):
        return ["text"]

    def outputs(self):
        measures = [Column("transcript_fault", "string", role="measure"), Column("cer", "float32", role="measure")]
        measures += [Column(name, "string", role="measure") for name in ("asr_language", "lost_chars")]
        return [*measures, Column("text_tokens", "int32", (None,))]

    def load(self, files, device):
        return lambda batch: {
            "transcript_fault": ["other words are spoken" if "wrong" in text else None for text in batch["text"]],
            "asr_language": ["cy" if "Welsh" in text else "en" for text in batch["text"]],
            "lost_chars": ["".join(char for char in text if not char.isascii()) for text in batch["text"]],
            "cer": [0.0] * len(batch["text"]),
            "text_tokens": [np.ones(len(text), np.int32) for text in batch["text"]],
        }


def judged(folder, rows=ROWS, limit=20, **options):
    return prepared(folder, rows, settings=[f"judge.kind={__name__}:Judge", f"limits.text_tokens={limit}"], **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return judged(tmp_path_factory.mktemp("judged"))


def exported(to):
    return sorted(path.stem for path in to.rglob("*.wav"))


def test_an_export_leaves_out_and_counts_the_wrong_rows(data, tmp_path):
    assert "Left out 2 flagged clips (1 wrong_transcript, 1 over_limit)" in export(data, "nemo", tmp_path)
    assert exported(tmp_path) == ["also", "copy", "dev", "fine", "test"]
    assert "Left out" not in export(data, "nemo", tmp_path, "--keep-flagged")
    assert len(exported(tmp_path)) == len(ROWS)
    assert "--keep-flagged" in export(data, "nemo", tmp_path, "--where", "id=wrong", status=2)


def test_tokens_that_lack_a_letter_are_wrong_and_those_that_lack_punctuation_are_not(tmp_path):
    texts = {"letters": "to Москва", "digit": "take ٢", "dash": "so — “yes”", "plain": "yes"}
    out = judged(tmp_path, [{"id": id, "text": text} for id, text in texts.items()])
    with pytest.warns(UserWarning, match="2 unknown_chars"):
        assert [item["id"] for item in SpeechDataset(out)] == ["dash", "plain"]
    assert len(SpeechDataset(out, keep_flagged=True)) == 4


@pytest.mark.parametrize(
    ("text", "sound", "said"),
    [
        ("far too long for the trainer to keep", 2, "10 of 12 clips are flagged"),
        ("wrong Welsh", 11, "10 of 10 clips in the language cy are flagged"),
    ],
)
def test_most_of_a_corpus_or_a_language_is_left_out_only_if_asked(tmp_path, text, sound, said):
    out, to = judged(tmp_path, [{"text": text}] * 10 + [{"text": "fine"}] * sound), tmp_path / "export"
    assert said in export(out, "nemo", to, status=2)
    with pytest.raises(UsageError, match=said):
        SpeechDataset(out)
    assert len(SpeechDataset(out, keep_flagged=True)) == 10 + sound
    export(out, "nemo", to, "--without-flags", "wrong")
    assert len(exported(to)) == sound


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ["also", "fine"]),
        (["--split", "valid", "--valid-fraction", 0], ["copy", "dev"]),
        (["--where", "split=dev,"], ["also", "copy", "dev", "fine"]),
        (["--where", "id=dev,test"], ["dev", "test"]),
        (["--split", "all"], ["also", "copy", "dev", "fine", "test"]),
    ],
)
def test_one_list_has_the_sources_dev_and_test_rows_only_if_asked(data, tmp_path, options, expected):
    printed = export(data, "f5", tmp_path, *options)
    assert exported(tmp_path) == expected
    assert ("Left out 3 clips that the source holds back" in printed) == (not options)


@pytest.mark.filterwarnings("ignore:.*flagged clips")
@pytest.mark.parametrize("cache_gb", [None, 1])
def test_a_dataset_has_the_sources_dev_and_test_rows_only_if_asked(data, cache_gb):
    def ids(**options):
        return [item["id"] for item in SpeechDataset(data, columns=["id"], cache_gb=cache_gb, **options)]

    with pytest.warns(UserWarning, match='3 clips that the source holds back as dev or test.*split="all"'):
        assert ids() == ["also", "fine"]
    assert ids(split="all") == ["also", "copy", "dev", "fine", "test"]
    assert ids(where="split=test") == ["test"]


def test_the_printed_advice_keeps_the_clips_whose_tokens_lack_only_punctuation(tmp_path):
    out = judged(tmp_path, [{"text": "to Москва"}] * 10 + [{"id": "dash", "text": "so — “yes”"}])
    refusal = export(out, "nemo", tmp_path / "to", status=2)
    write_report(open_dataset(out))
    for number, advice in enumerate([refusal, (out / "report.html").read_text()]):
        flags = re.search(r"--without-flags ([\w,]+)", advice)[1]
        export(out, "nemo", tmp_path / f"to{number}", "--without-flags", flags)
        assert exported(tmp_path / f"to{number}") == ["dash"]


def test_the_review_page_calls_wrong_only_the_clips_that_no_trainer_gets(tmp_path):
    out = judged(tmp_path, [{"id": "letter", "text": "to Москва"}, {"id": "dash", "text": "so — “yes”"}, ROWS[0]])
    write_report(open_dataset(out))
    session = Session(str(out))
    clips = session.page(flag="unknown_chars")["clips"]
    assert {clip["id"]: clip["is_wrong"] for clip in clips} == {"letter": True, "dash": False}
    assert session.status()["wrong"] == 1


@pytest.mark.parametrize("cache_gb", [None, 1])
def test_a_dataset_leaves_them_out_whatever_became_of_its_flags(tmp_path, cache_gb):
    def ids(**options):
        with warnings.catch_warnings(record=True, action="always") as said:
            found = [item["id"] for item in SpeechDataset(out, columns=["id"], cache_gb=cache_gb, **options)]
        return found, " ".join(str(warning.message) for warning in said)

    out = judged(tmp_path, ROWS[1:4], limit=99)
    for _ in range(2):  # the second time from the cache
        found, said = ids()
        assert found == ["also", "long"] and "1 wrong_transcript" in said
    assert ids(keep_flagged=True) == (["also", "long", "wrong"], "")
    write_report(open_dataset(out))
    stale = (out / "flags.parquet").read_bytes()
    judged(tmp_path, ROWS[1:4], limit=20)
    (out / "flags.parquet").write_bytes(stale)
    assert ids()[0] == ["also"]
    (out / "flags.parquet").unlink()
    assert ids(where="duration_s>0")[0] == ["also"]


@pytest.mark.filterwarnings("ignore:.*Left out")
def test_a_state_that_was_saved_with_all_rows_says_how_to_load_it(data):
    whole = SpeechDataset(data, keep_flagged=True, split="all")
    state = BucketSampler(whole.lengths, batch_size=2).state_dict(steps_done=1)
    with pytest.raises(UsageError, match=r'keep_flagged=True\. Where you gave no split, also add split="all"'):
        SpeechLoader(SpeechDataset(data), batch_size=2).load_state_dict(state)
    loader = SpeechLoader(whole, batch_size=2)
    loader.load_state_dict(state)
    assert len(list(loader)) == 3


def test_pt_folders_follow_the_flags(tmp_path):
    def held(out):
        assert find_problems(open_dataset(out)) == []
        listed = [row["id"] for path in (out / "pt-shards").iterdir() for row in torch.load(path, weights_only=True)]
        assert sorted(listed) == sorted(path.stem for path in (out / "pt").iterdir())
        return sorted(listed)

    judged(tmp_path, limit=99, pt="clips")
    assert held(judged(tmp_path, limit=99, pt="shards")) == ["also", "fine", "long"]
    assert held(judged(tmp_path, limit=20)) == ["also", "fine"]
    assert held(judged(tmp_path, limit=99)) == ["also", "fine", "long"]
    mended = [row | {"text": row["text"].replace("wrong", "right")} for row in ROWS]
    assert held(judged(tmp_path, mended)) == ["also", "fine", "wrong"]


def test_a_dataset_that_is_made_from_another_rejects_its_wrong_transcripts(data, tmp_path):
    rejected = open_dataset(prepare(data, tmp_path / "again")).rejected()
    assert rejected.select(["id", "reason"]).to_pylist() == [{"id": "wrong", "reason": "wrong_transcript"}]


def test_the_sides_that_an_earlier_release_drew_outlast_updates(tmp_path):
    def sides():
        dataset = open_dataset(out)
        ids = dataset.read(["id"])["id"].to_pylist()
        return dict(zip(ids, draw_sides(dataset, 0.5, "clip", np.ones(len(ids), bool)).tolist(), strict=True))

    rows, settings = [{"wave": tone(number, 9)} for number in range(6)], ["audio.kind=slices", "text=null"]
    out = prepared(tmp_path, rows, settings=settings)
    todays = sides()
    info = json.loads((out / "dataset.json").read_text())
    del info["parts"]["audio"]["facts"][upgrade.SPLIT_FACT]
    (out / "dataset.json").write_text(json.dumps(info))
    earlier = sides()
    assert earlier != todays
    for dropped in (sorted(earlier)[::3], sorted(earlier)[1::3]):
        (out / "corrections.csv").write_text("id,drop\n" + "".join(f"{id},yes\n" for id in dropped))
        prepare(tmp_path / "corpus/list.jsonl", out, settings=settings)
        assert sides() == {id: side for id, side in earlier.items() if id not in dropped}
