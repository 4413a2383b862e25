"""What a run writes, keeps on disk and reads again, with sizes scaled down to a few dozen rows a shard."""

import pytest

from tests.in_process import run_in_process
from tests.projects import Project, snapshot
from ttsray.core import storage
from ttsray.run import pipeline
from ttsray.run.progress import Progress
from ttsray.store import journal
from ttsray.store.dataset import open_dataset

SHARD_MB = 0.1


@pytest.fixture
def project(tmp_path, monkeypatch):
    run_in_process(monkeypatch)
    monkeypatch.setattr(pipeline, "_CPU_BATCH_S", (8, 8))
    monkeypatch.setattr("ttsray.plan.merging._ALWAYS_MERGED_BYTES", 0)
    project = Project(tmp_path, clips=400, on_device=False)
    project.stride = 1  # embeddings that do not compress
    return project


def watch_shards(project, monkeypatch):
    """Collects the size of each shard that is written, and that of all shards on disk just then."""
    writes, real = [], storage.write_bytes

    def write(location, data, **options):
        real(location, data, **options)
        if location.endswith(".parquet") and "/part-" in location:
            writes.append((len(data), sum(path.stat().st_size for path in project.out.rglob("part-*"))))

    monkeypatch.setattr(storage, "write_bytes", write)
    return writes


def stored_bytes(project):
    return sum(shard.bytes for shard in open_dataset(project.out).info.shards)


def test_quick_work_is_written_once_and_an_addition_rewrites_little(project, monkeypatch):
    writes = watch_shards(project, monkeypatch)
    project.prepare(shard_mb=SHARD_MB)
    assert sum(size for size, _ in writes) < 1.3 * stored_bytes(project)
    before = set(snapshot(project.out / "data"))
    for _ in range(4):
        project.add()
        project.prepare(shard_mb=SHARD_MB)
    after = set(snapshot(project.out / "data"))
    assert len(before - after) <= 1 and len(after) <= len(before) + 2
    project.check()


def test_slow_work_is_committed_at_once_and_merged_in_little_space(project, monkeypatch):
    monkeypatch.setattr("ttsray.run.writing._WORK_AT_RISK_S", 0)
    writes = watch_shards(project, monkeypatch)
    project.prepare(shard_mb=1.6 * SHARD_MB)
    assert len(writes) > 3 * len(open_dataset(project.out).info.shards)
    assert max(on_disk for _, on_disk in writes) < 1.7 * stored_bytes(project), "not twice"
    project.check()


def test_resuming_reads_pages_of_commits(quick_project, monkeypatch):
    monkeypatch.setattr(journal, "_COMMITS_PER_PAGE", 4)
    monkeypatch.setattr(pipeline, "_CPU_BATCH_S", (0.1, 0.1))
    project, commits = quick_project, iter(range(8, -1, -1))

    def advance(*_):
        if not next(commits):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Progress, "advance", advance)
        project.prepare()
    read, real = [], storage.read_bytes
    monkeypatch.setattr(storage, "read_bytes", lambda location: (read.append(location), real(location))[1])
    assert project.prepare().rows_encoded == 3 and sum(journal.FOLDER in location for location in read) == 3
    project.check()
