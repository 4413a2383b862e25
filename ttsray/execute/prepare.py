"""``ttsray.prepare``: check the arguments, take the lock, and run."""

import contextlib
import os
import time
from collections.abc import Iterable

from ttsray.core.errors import TtsrayError, UsageError
from ttsray.execute import cluster
from ttsray.execute.pool import Request
from ttsray.execute.progress import Progress
from ttsray.execute.run import Options, Run
from ttsray.execute.stages import io_fault
from ttsray.execute.summary import Summary
from ttsray.execute.workers import Workers
from ttsray.manifests import SourceOptions, read_sources
from ttsray.plan.naming import Naming
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.store.dataset import StoredDataset, find_dataset
from ttsray.store.pt import FOLDERS
from ttsray.store.workspace import Workspace, check_ownership

_DEFAULT_RECIPE = "chatterbox"
_NOTES_SHOWN = 10
Location = str | os.PathLike[str]


def prepare(
    sources: Location | Iterable[Location],
    out: Location,
    recipe: Location | None = None,
    *,
    models: Location | None = None,
    settings: Iterable[str] = (),
    pt: str | None = None,
    format: str | None = None,
    columns: str | None = None,
    audio_root: Location | None = None,
    replace_prefix: Iterable[str] = (),
    encoding: str = "utf-8",
    address: str | None = None,
    device: str = "auto",
    actors: int | None = None,
    gpus_per_actor: float = 1,
    shard_mb: float = 32,
    allow_shrink: bool = False,
    max_rejected: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Summary:
    """Bring the dataset at ``out`` up to date with ``sources``, computing only what it lacks.

    The arguments are the options of ``ttsray prepare``; ``settings`` holds the values of ``--set``. A Ray that is
    already running is used and left running. Raises ``UsageError`` for a wrong set-up, else ``TtsrayError``.
    """
    began = time.monotonic()
    if pt is not None and pt not in FOLDERS:
        raise UsageError(f"--pt cannot be {pt!r}. Choose one of: {', '.join(FOLDERS)}.")
    check_fraction(max_rejected)
    if not 0 < shard_mb <= 1000:
        raise UsageError(f"--shard-mb cannot be {shard_mb:g}. Give a size above 0 and up to 1000.")
    request = Request(device, actors, gpus_per_actor)
    root = None if audio_root is None else os.fspath(audio_root)
    options = Options(request, frozenset([pt] if pt else []), max(int(shard_mb * 1e6), 1), allow_shrink, root, began)
    reading = SourceOptions(format, columns, root, tuple(_strings(replace_prefix)), encoding)
    if cluster.cluster_address(address):
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "false")  # a cluster's nodes may have a role to assume
    location = _output_location(os.fspath(out))

    try:
        with contextlib.ExitStack() as stack:
            bar = stack.enter_context(Progress(progress))
            check_ownership(location)
            published = find_dataset(location)
            graph = Graph.of(load_recipe(_default_recipe(published) if recipe is None else recipe, _strings(settings)))
            workers = stack.enter_context(Workers(location, address, bar, writes=not dry_run))
            if published:
                workers.expect(published.info.counts.recordings_in)
            bar.status("Reading the sources")
            if any(map(cluster.in_job_folder, sources := _strings(sources))):
                bar.notice("A relative source lies in the job's temporary folder, so a rerun may encode it all again.")
            corpus = read_sources(sources, reading, need_text=graph.needs_text, tasks=workers)
            notes = [f"{reading.source}: {note}" for reading in corpus.readings for note in reading.notes]
            for note in notes[:_NOTES_SHOWN]:
                bar.notice(note)
            Naming.of(corpus.schema, graph, lambda _: True)  # for its refusals, ahead of any download
            bar.status("Finding the model files")
            graph = graph.with_files(models)
            workspace = Workspace(location)
            if not dry_run:
                workspace = stack.enter_context(Workspace.locked(location, workers.scratch.folder))
                stack.push(workers)  # they stop before the lock is given up
            run = Run(corpus, graph, options, workspace, workers, bar)
            summary = run.dry() if dry_run else run.carry_out()
    except OSError as error:
        raise TtsrayError(io_fault(error)) from error
    check_rejected(summary, max_rejected)
    return summary


def check_fraction(max_rejected: float | None) -> None:
    if max_rejected is not None and not 0 <= max_rejected <= 1:
        raise UsageError(f"--max-rejected cannot be {max_rejected:g}. Give a fraction from 0 to 1, such as 0.05.")


def check_rejected(summary: Summary, max_rejected: float | None) -> None:
    if max_rejected is not None and summary.rows_rejected > max_rejected * summary.rows_in:
        raise TtsrayError(
            f"{summary.rows_rejected:,} of {summary.rows_in:,} rows were rejected, more than --max-rejected "
            f"{max_rejected:g} allows. rejected.parquet lists them."
        )


def _default_recipe(published: StoredDataset | None) -> str:
    """A forgotten ``--recipe`` must not replace the columns of a dataset that another recipe made."""
    if published and (name := published.info.recipe["name"]) != _DEFAULT_RECIPE:
        raise UsageError(
            f"{published.location} was made with the recipe {name}. Give --recipe: that one, or another to change it."
        )
    return _DEFAULT_RECIPE


def _output_location(out: str) -> str:
    if not out or not out.isprintable():
        raise UsageError(f"--out cannot be {out!r}. Give a folder whose name is plain text.")
    return cluster.lasting_output(out)


def _strings(values: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]
