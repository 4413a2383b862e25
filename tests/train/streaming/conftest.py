from collections import Counter

import pytest

from tests.token_data import write_tokens
from tests.train.streaming.data import ROWS, bytes_in
from ttsray.store.dataset import StoredDataset
from ttsray.train import packs


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return write_tokens(tmp_path_factory.mktemp("streamed"), ROWS, shard_rows=15).location


@pytest.fixture
def fetches(monkeypatch):
    """How often each shard was opened, once the dataset is."""
    counts, reading = Counter(), StoredDataset._reading
    monkeypatch.setattr(StoredDataset, "_reading", lambda *args: counts.update([args[1].name]) or reading(*args))
    monkeypatch.setattr(StoredDataset, "schema", lambda self, schema=StoredDataset.schema: uncounted(schema, self))

    def uncounted(schema, dataset):
        result = schema(dataset)
        counts.subtract([dataset.info.shards[0].name])
        return result

    return counts


@pytest.fixture
def peak_bytes(cache, monkeypatch):
    """The cache is measured after every write to it."""
    peak, write = [0], packs._LimitedFile.write

    def measured(file, data):
        count = write(file, data)
        file.flush()
        peak[0] = max(peak[0], bytes_in(cache))
        return count

    monkeypatch.setattr(packs._LimitedFile, "write", measured)
    return peak
