"""Steps from outside the package. test_manual.py takes one from `prepare` to a batch."""

import collections
import random
import sys

import pyarrow.parquet as pq
import pytest
import soundfile

import ttsray
from tests.manual import blocks
from tests.toy_steps import toy_value
from ttsray.steps.measures import Measures

(PEAKS,) = (block.text for block in blocks("docs/extending.md") if block.name == "my_steps.py")


@pytest.fixture
def module(project, monkeypatch):
    """A file in the working directory, which the workers' Ray was not started in."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return project.folder / "my_steps.py"


def rows_of(project):
    return {row["id"]: row for row in pq.read_table(project.out / "data").to_pylist()}


def test_an_exception_shows_the_steps_own_traceback(project, module):
    module.write_text(PEAKS.replace("np.ptp(wave)", "wave.swing()"))
    with pytest.raises(ttsray.TtsrayError) as caught:
        project.prepare(settings=["peaks=my_steps:Peaks", "speech=null", "speaker=null"], actors=1)
    heading, _, frame, *_, last = str(caught.value).splitlines()
    assert heading.startswith("The step peaks (my_steps:Peaks) failed on a batch of 1 row, from clip")
    assert "my_steps.py" in frame and last.startswith("AttributeError") and "ray" not in frame.replace("ttsray", "")


HEARS = """
from ttsray.steps import Audio, Column, Step

class Hears(Step):
    runs_on = "cpu"
    def inputs(self): return [Audio(16_000)]
    def outputs(self): return [Column("text", "string")]
    def model_files(self): return {"words": "words.txt"}
    def load(self, files, device):
        with open(files["words"]) as file:
            word = file.read()
        return lambda batch: {"text": [f"{word} {len(wave)}" for wave in batch["audio"]]}
"""


def test_text_made_by_a_step_is_tokenized_and_follows_its_model_file(project, module):
    module.write_text(HEARS)
    untranscribed = project.add(text="")
    for word in ("heard", "said"):
        (project.folder / "words.txt").write_text(word)
        assert project.prepare(settings=["asr=my_steps:Hears", "speech=null", "speaker=null"]).rows_encoded == 13
        for id, row in rows_of(project).items():
            assert (row["text"], len(row["text_tokens"])) == (f"{word} {len(project.waves[id])}", len(word) + 5)
            assert (row["source_text"] or "") == project.rows[id]["text"]
    assert untranscribed in rows_of(project)


class Toys:
    """A graph of toy steps in a project's recipe, with the values that it must give."""

    def __init__(self, project, **steps):
        self.project, self.steps, self.log = project, steps, project.folder / "toys"
        self.log.mkdir()

    def prepare(self, **options):
        """How many rows each step was given."""
        own = {"kind": "tests.toy_steps:Toy", "log": str(self.log)}
        toys = {name: own | {"makes": name} | settings for name, settings in self.steps.items()}
        self.project.more = toys | {"speech": None, "speaker": None}
        self.summary = self.project.prepare(**options)
        given = collections.Counter()
        for file in self.log.iterdir():
            given[file.name.split()[0]] += int(file.name.split()[1])
            file.unlink()
        assert {id: {name: row[name] for name in self.steps} for id, row in rows_of(self.project).items()} == {
            id: {name: self.value(id, name) for name in self.steps}
            for id in self.project.rows
            if len(self.project.waves[id]) not in [step.get("rejects") for step in self.steps.values()]
        }
        return dict(given)

    def value(self, id, name):
        if name not in self.steps:
            return self.project.rows[id].get(name)
        step = self.steps[name]
        samples = [-(-len(self.project.waves[id]) * step["rate"] // 16_000)] if "rate" in step else []
        return toy_value(step.get("salt", 0), samples + [self.value(id, read) for read in step.get("reads", [])])


CPU = {"kind": "tests.toy_steps:CpuToy"}


def test_a_change_recomputes_that_step_and_its_readers_on_the_rows_that_it_reaches(quick_project, monkeypatch):
    project = quick_project
    steps = {"a": {"rate": 24_000}, "b": {"reads": ["a", "text"]}, "c": CPU | {"rate": 8000, "reads": ["speaker"]}}
    toys = Toys(project, **steps, d={"reads": ["b"]}, e={"rate": 16_000, "rejects": 4003})
    assert toys.prepare(actors=1) == {"c": 12, "a": 12, "e": 12, "b": 11, "d": 11}
    assert project.work() == {"decode": sorted(project.rows)}, "three rates, and each clip is decoded once"
    assert toys.summary.rejected_by_reason == {"unwanted": 1}

    toys.steps["b"]["salt"] = 1
    assert (toys.prepare(), project.work(), toys.summary.rows_encoded) == ({"b": 11, "d": 11}, {}, 0)

    first, second, third, *_ = project.rows
    project.rows[first]["text"], project.rows[second]["speaker"], project.rows[third]["age"] = "edited.", "ben", 7
    assert (toys.prepare(), project.work()) == ({"b": 1, "d": 1, "c": 1}, {"decode": [second]})

    monkeypatch.setattr(Measures, "version", 2)
    assert (toys.prepare(), toys.summary.rows_encoded, len(project.work()["decode"])) == ({}, 0, 11)

    del toys.steps["e"], toys.steps["a"], toys.steps["b"], toys.steps["d"]
    assert toys.prepare() == {"c": 1}, "the row that e rejected is back"


def test_any_changes_to_a_graph_and_its_rows_end_with_the_right_values(quick_project):
    project = quick_project
    rng = random.Random(0)
    toys = Toys(project)
    for number in range(5):
        inputs = {"reads": rng.sample(["text", "speaker", *toys.steps], 2)}
        toys.steps[f"s{number}"] = CPU | inputs | ({"rate": rng.choice([8000, 24_000])} if number % 2 else {})
    for round in range(5):
        toys.prepare(shard_mb=0.02)
        toys.steps[rng.choice(list(toys.steps))]["salt"] = round
        for id in rng.sample(list(project.rows), 2):
            project.rows[id][rng.choice(["text", "speaker"])] = f"edit {round}"
        twin = project.rows[rng.choice(list(project.rows))]
        project.rows[f"twin{round}"] = twin | {"id": f"twin{round}", "text": "the same audio."}
        project.waves[f"twin{round}"] = soundfile.read(project.audio(twin["id"]))[0]
