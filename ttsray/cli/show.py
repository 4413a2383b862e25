"""``ttsray show``."""

import sys
from dataclasses import replace
from typing import Annotated

import typer

from ttsray.cli.options import Dataset, option

_ON_A_TERMINAL = 40


def show(
    out: Dataset,
    where: Annotated[
        list[str] | None, option("--where", "FILTER", "Such as 'duration_s<=12', 'quality<p5' or flags=noisy.")
    ] = None,
    sort: Annotated[str | None, option("--sort", "[-]COLUMN", "With -, the greatest first.")] = None,
    by: Annotated[str | None, option("--by", "COLUMN", "The clips and seconds for each value.")] = None,
    columns: Annotated[str | None, option("--columns", "A,B", "What to show of each row.")] = None,
    limit: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help=f"Default: all rows, or {_ON_A_TERMINAL} for a table on a terminal."),
    ] = None,
    rejected: Annotated[bool, option("--rejected", None, "The rejected rows, in place of the kept ones.")] = False,
    as_json: Annotated[bool, option("--json", None, "One JSON object per line.")] = False,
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
