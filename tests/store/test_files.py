import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from ttsray.core.database import Database
from ttsray.store import files, pt


def test_read_rows_gives_the_rows_asked_for_across_row_groups(tmp_path):
    pq.write_table(pa.table({"n": np.arange(1000)}), tmp_path / "t.parquet", row_group_size=37)
    rng = np.random.default_rng(0)
    for size in (1, 5, 300):
        rows = rng.integers(0, 1000, size)
        assert files.read_rows(str(tmp_path / "t.parquet"), rows, ["n"])["n"].to_pylist() == rows.tolist()


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sets(st.text("aA./\\%2Ff~\0é\u0301", min_size=1, max_size=4) | st.text(min_size=199, max_size=203), min_size=1)
)
def test_pt_names_are_flat_short_and_distinct(ids):
    with Database() as database:
        database.add("named", pa.table(pt.naming(pa.array(sorted(ids)))))
        pt.settle_clashes(database, "named")
        names = database.table("SELECT name FROM named")["name"].to_pylist()
    assert len({name.lower() for name in names}) == len(ids)
    assert all(len(name.encode()) < 256 and name[0] != "." and not set(name) & set("/\\\0") for name in names)
