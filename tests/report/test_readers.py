"""A reader gets the flags of the state that it opened, whatever became of that state's audit."""

import os

import pyarrow as pa
import pytest

import ttsray.report
from tests.datasets import selected_ids, write_dataset
from ttsray.core import storage, tasks
from ttsray.report import has_current_report, write_report
from ttsray.store import flags
from ttsray.store.dataset import DatasetChanged, open_dataset
from ttsray.store.files import write_shard
from ttsray.store.select import Selection
from ttsray.store.workspace import PUBLISHING, STAGED, Workspace

pytestmark = pytest.mark.usefixtures("own_cache")

OLD, NEW = {"a": 0.1, "b": 0.0, "c": 0.0}, {"a": 0.0, "b": 0.1, "d": 0.1, "e": 0.0}


def rows(clipped):
    count = len(clipped)
    tokens = [[1] * (row + 1) for row in range(count)]
    columns = {"id": list(clipped), "clipped_share": list(clipped.values()), "duration_s": [1.0] * count}
    return pa.table(columns | {"speech_tokens": tokens})


def unflagged(dataset):
    return selected_ids(dataset, Selection(without_flags="all")).to_pylist()


def with_stale_flags(out):
    write_report(write_dataset(out, rows(OLD)))
    return write_dataset(out, rows(NEW))


def test_a_reader_at_every_step_of_publishing(tmp_path, monkeypatch):
    """A run that is killed leaves one of these steps for good."""
    out, opened, seen = str(tmp_path), [], []
    old = write_dataset(out, rows(OLD), shard_rows=2)
    write_report(old)
    shards = [write_shard(out, STAGED, rows(NEW).slice(start, 2)) for start in (0, 2)]

    def read():
        opened.append(open_dataset(out))
        seen.append((unflagged(opened[-1]), has_current_report(opened[-1])))
        try:  # one that opened before the run, and selects only now
            assert unflagged(old) == ["b", "c"]
        except DatasetChanged:
            assert opened[-1].info != old.info

    def then_read(change):
        def changed(location, *args, **options):
            change(location, *args, **options)
            if location.startswith(f"{out}/"):
                read()

        return changed

    for name in ("write_bytes", "move", "delete"):
        monkeypatch.setattr(storage, name, then_read(getattr(storage, name)))
    info = old.info.model_copy(update={"shards": shards})
    with Workspace.locked(out, "") as workspace, workspace.publishing(info) as (dataset, _):
        write_report(dataset)
    states = [(sorted(ids), current) for ids, current in seen]
    steps = [state for state, before in zip(states, [None, *states], strict=False) if state != before]
    assert steps == [(["b", "c"], True), (["a", "e"], False), (["a", "e"], True)]


@pytest.mark.parametrize("left", ["stale", "missing", "damaged"])
def test_a_reader_audits_once_and_leaves_the_dataset_alone(tmp_path, monkeypatch, left):
    dataset, file = with_stale_flags(tmp_path), tmp_path / "flags.parquet"
    if left == "missing":
        file.unlink()
    elif left == "damaged":
        write_report(dataset)
        file.write_bytes(file.read_bytes()[:100])
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert unflagged(dataset) == ["a", "e"] and not has_current_report(dataset)
    assert before == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    monkeypatch.setattr(flags, "audit", lambda *_: pytest.fail("audited twice"))
    assert unflagged(dataset) == ["a", "e"]


def test_a_reader_needs_no_cache(tmp_path, monkeypatch):
    dataset = with_stale_flags(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "dataset.json"))
    assert unflagged(dataset) == ["a", "e"]


def test_flags_for_the_same_rows_under_other_limits_are_stale(tmp_path):
    dataset = write_dataset(tmp_path, rows(OLD))
    write_report(dataset)
    limited = write_dataset(tmp_path, rows(OLD), shards=dataset.info.shards, recipe={"limits": {"speech_tokens": 2}})
    assert limited.content_key == dataset.content_key and unflagged(limited) == ["b"]


def test_a_page_that_fails_leaves_good_flags_and_no_old_page(tmp_path, monkeypatch):
    dataset = with_stale_flags(tmp_path)
    monkeypatch.setattr(ttsray.report, "render_page", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(dataset)
    assert flags.has_current_flags(dataset) and not has_current_report(dataset)


@pytest.fixture
def large(tmp_path, monkeypatch):
    """A large dataset that a run has just committed."""
    dataset = with_stale_flags(tmp_path)
    monkeypatch.setattr(tasks, "DRIVER_ROWS", 1)
    monkeypatch.setattr(flags, "_WAIT_S_PER_ROW", 1000)
    storage.write_bytes(f"{tmp_path}/{PUBLISHING}", b"")
    return dataset


def test_a_large_dataset_waits_for_a_live_run(large, monkeypatch):
    monkeypatch.setattr(flags.time, "sleep", lambda _: write_report(large))
    monkeypatch.setattr(flags, "audit", lambda *_: pytest.fail("did not wait"))
    assert unflagged(large) == ["a", "e"]


def test_a_waiting_reader_learns_of_a_later_state(large, monkeypatch):
    monkeypatch.setattr(flags.time, "sleep", lambda _: write_dataset(large.location, rows(OLD)))
    with pytest.raises(DatasetChanged):
        unflagged(large)


@pytest.mark.parametrize("end", [os.unlink, lambda marker: os.utime(marker, (0, 0))], ids=["failed", "died"])
def test_a_large_dataset_is_audited_by_the_reader_once_the_run_is_over(large, monkeypatch, end):
    monkeypatch.setattr(flags.time, "sleep", lambda _: end(f"{large.location}/{PUBLISHING}"))
    with pytest.warns(UserWarning, match="out of date.*ttsray report"):
        assert unflagged(large) == ["a", "e"]
