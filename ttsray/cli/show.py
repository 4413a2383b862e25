"""``ttsray show``."""

import sys
from dataclasses import replace
from typing import Annotated

from ttsray.cli.options import Dataset, option

_ON_A_TERMINAL = 40


def show(
    out: Dataset,
    where: Annotated[
        list[str] | None,
        option("--where", "FILTER", "List rows that match, such as 'quality<p5' or flags=noisy. Can repeat."),
    ] = None,
    sort: Annotated[
        str | None, option("--sort", "[-]COLUMN", "Sort by a column. With -, the greatest is first.")
    ] = None,
    by: Annotated[
        str | None, option("--by", "COLUMN", "Count the clips and seconds for each value of a column.")
    ] = None,
    columns: Annotated[str | None, option("--columns", "A,B", "The columns to show, such as id,text.")] = None,
    limit: Annotated[
        int | None,
        option(
            "--limit", "N", f"Show this many rows at most. Default: {_ON_A_TERMINAL} on a terminal, else all.", min=0
        ),
    ] = None,
    rejected: Annotated[bool, option("--rejected", None, "List the rejected rows and their reasons.")] = False,
    as_json: Annotated[bool, option("--json", None, "Print each row as a line of JSON.")] = False,
) -> None:
    """List, filter, sort and group a dataset's rows. With no option, give its totals and speakers."""
    from ttsray.cli import tables
    from ttsray.core.database import Database
    from ttsray.store.dataset import open_dataset
    from ttsray.store.query import Query, answer

    dataset = open_dataset(out)
    names = tuple(name for name in (columns or "").split(",") if name.strip())
    query = Query(tuple(where or ()), sort, by, names, limit, rejected)
    if query == Query() and not as_json:
        print(*tables.total_lines(dataset), sep="\n")
        if "speaker" not in dataset.schema().names:
            return
        print()
        query = Query(by="speaker")
    if limit is None and not as_json and sys.stdout.isatty():
        query = replace(query, limit=_ON_A_TERMINAL)
    with Database() as database:
        total, found = answer(dataset, query, database)
        sys.stdout.writelines(tables.json_lines(found) if as_json else tables.table_lines(found))
    if as_json:
        return
    if not total:
        print("No row matches.", file=sys.stderr)
    elif query.limit is not None and total > query.limit:
        print(f"The first {query.limit:,} of {total:,}. For more, give --limit.", file=sys.stderr)
