"""``ttsray.prepare``: check the arguments, take the lock, and run."""

import contextlib
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any

from ttsray.core import storage
from ttsray.core.errors import TtsrayError, UsageError
from ttsray.core.rows import DROPPED
from ttsray.plan.corrections.corrections import Corrections
from ttsray.plan.naming import Naming
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import load_recipe
from ttsray.recipes.options import step_settings
from ttsray.recipes.section import ACOUSTICS
from ttsray.run import local
from ttsray.run.choices import with_choices
from ttsray.run.command import Command, differences
from ttsray.run.pool import PoolRequest
from ttsray.run.progress import Progress
from ttsray.run.ray import cluster
from ttsray.run.remembered import check_corrections_file, check_model_files, default_recipe, with_remembered
from ttsray.run.run import Options, Run
from ttsray.run.stages import io_fault
from ttsray.run.summary import Summary
from ttsray.run.workers import Workers
from ttsray.sources import Corpus, SourceOptions, read_sources
from ttsray.sources.opening import as_list
from ttsray.store.pt import FOLDERS
from ttsray.store.workspace import Workspace, check_ownership

_DEFAULT_RECIPE = "chatterbox"
_NOTES_SHOWN = 10
Location = str | os.PathLike[str]


class TooManyRejected(TtsrayError):
    """The run itself is done."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def prepare(
    sources: Location | Iterable[Location],
    out: Location,
    recipe: Location | None = None,
    *,
    models: Location | None = None,
    settings: Iterable[str] = (),
    corrections: Location | None = None,
    pt: str | None = None,
    format: str | None = None,
    columns: str | None = None,
    audio_root: Location | None = None,
    replace_prefix: Iterable[str] = (),
    encoding: str | None = None,
    address: str | None = None,
    in_process: bool = False,
    device: str = "auto",
    actors: int | None = None,
    gpus_per_actor: float = 1,
    shard_mb: float | None = None,
    as_typed: bool = False,
    allow_shrink: bool = False,
    max_rejected: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
    **steps: bool,
) -> Summary:
    """Bring the dataset at ``out`` up to date with ``sources``, computing only what it lacks.

    The arguments are the options of ``ttsray prepare``; ``settings`` holds the values of ``--set``, and ``steps`` the
    flags that add steps, such as ``check_transcripts``. A Ray that is already running is used and left running, unless
    ``in_process`` is set. Raises ``UsageError`` for a wrong set-up, else ``TtsrayError``.
    """
    location = output_location(os.fspath(out))
    remembered = {
        "models": None if models is None else os.fspath(models),
        "format": format,
        "columns": columns,
        "audio_root": None if audio_root is None else os.fspath(audio_root),
        "replace_prefix": as_list(replace_prefix) or None,
        "encoding": encoding,
        "corrections": None if corrections is None else storage.absolute(corrections),
        "shard_mb": shard_mb,
    }
    command = Command(
        folder=None if cluster.in_job_folder(".") else os.getcwd(),
        sources=as_list(sources),
        recipe=default_recipe(_DEFAULT_RECIPE, location) if recipe is None else os.fspath(recipe),
        settings=[*step_settings(steps), *as_list(settings)],
        device=device,
        actors=actors,
        gpus_per_actor=gpus_per_actor,
        max_rejected=max_rejected,
        **given(remembered),
    )
    return run_command(command, location, pt, address, in_process, allow_shrink, dry_run, progress, as_typed)


def run_command(
    command: Command,
    out: str,
    pt: str | None,
    address: str | None,
    in_process: bool,
    allow_shrink: bool,
    dry_run: bool,
    progress: bool,
    as_typed: bool = False,
) -> Summary:
    began = time.monotonic()
    _check_options(command, pt)
    if in_process and address:
        raise UsageError("--in-process runs nothing on a cluster. Give either it or --address.")
    request = PoolRequest(command.device, command.actors, command.gpus_per_actor)
    if cluster.cluster_address(address) and not in_process:
        os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "false")  # a cluster's nodes may have a role to assume
    try:
        with contextlib.ExitStack() as stack:
            bar = stack.enter_context(Progress(progress, bar=not in_process))  # a bar would draw over a debugger
            check_ownership(out)
            workspace = Workspace(out)
            published = workspace.last  # a lost dataset.json changes no choice
            last = None if as_typed else published
            if last:
                typed, command = command, with_remembered(command, last, out)
                if kept := command.options_beyond(typed):
                    bar.notice(f"Kept from the last run: {kept}. To go without, add --as-typed.")
            # A dataset keeps its choice: adding the step would read all its audio again, and flag more rows.
            acoustics = published is None or (published.recipe.get(ACOUSTICS) or {}).get("kind") == ACOUSTICS
            recipe = load_recipe(command.recipe, command.settings, acoustics=acoustics)
            workers = stack.enter_context(Workers(out, address, bar, writes=not dry_run, in_process=in_process))
            graph = Graph.of(with_choices(recipe, published.recipe if published else {}, request, workers))
            corrections = Corrections(out, command.corrections)
            if last:
                check_corrections_file(command, corrections.edits, last, out)
            if published:
                workers.expect(published.counts.recordings_in)
                if lines := differences(command, graph.recipe.to_dict(), published):
                    bar.notice("\n".join([f"Settings that differ from those of {out}:", *lines]))
            corpus = _read(command, graph, out, workers, bar)
            bar.status("Finding the model files, and downloading any that are new")
            source_texts = [field.name for field in corpus.schema if field.type == "string"]
            graph = Graph.of(graph.recipe, source_texts).with_files(command.models)
            if last:
                check_model_files(command, graph, last, out)
            if local.is_light(graph, corpus.count):
                workers.prefer_this_process()
            if not dry_run:
                workspace = stack.enter_context(Workspace.locked(out, workers.scratch.folder))
                stack.push(workers)  # they stop before the lock is given up
            options = Options(command, request, frozenset([pt] if pt else []), allow_shrink, began)
            run = Run(corpus, corrections, graph, options, workspace, workers, bar)
            summary = run.dry() if dry_run else run.carry_out()
    except OSError as error:
        raise TtsrayError(io_fault(error)) from error
    _check_rejected(summary, command.max_rejected)
    return summary


def _check_options(command: Command, pt: str | None) -> None:
    if pt is not None and pt not in FOLDERS:
        raise UsageError(f"--pt cannot be {pt!r}. Choose one of: {', '.join(FOLDERS)}.")
    most = command.max_rejected
    if most is not None and not 0 <= most <= 1:
        raise UsageError(f"--max-rejected cannot be {most:g}. Give a fraction from 0 to 1, such as 0.05.")
    if not 0 < command.shard_mb <= 1000:
        raise UsageError(f"--shard-mb cannot be {command.shard_mb:g}. Give a size above 0 and up to 1000.")


def _check_rejected(summary: Summary, most: float | None) -> None:
    faults = summary.rows_rejected - summary.rejected_by_reason.get(DROPPED, 0)
    if most is not None and faults > most * summary.rows_in:
        error_text = (
            f"{faults:,} of {summary.rows_in:,} rows were rejected, more than --max-rejected "
            f"{most:g} allows. rejected.parquet lists them."
        )
        raise TooManyRejected(error_text, summary)


def _read(command: Command, graph: Graph, out: str, workers: Workers, bar: Progress) -> Corpus:
    bar.status("Reading the sources")
    if any(map(cluster.in_job_folder, command.sources)):
        bar.notice("A relative source lies in the job's temporary folder, so a rerun may encode it all again.")
    reading = SourceOptions(
        command.format, command.columns, command.audio_root, command.replace_prefix, command.encoding
    )
    corpus = read_sources(
        command.sources,
        reading,
        need_text=graph.needs_text,
        recordings=graph.takes_recordings,
        language=getattr(graph.segmenter.section.part, "language", None),
        out=out,
        tasks=workers,
    )
    notes = [f"{reading.source}: {note}" for reading in corpus.readings for note in reading.notes]
    for note in notes[:_NOTES_SHOWN]:
        bar.notice(note)
    Naming.of(corpus.schema, graph, lambda _: True)  # for its refusals, ahead of any download
    return corpus


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def output_location(out: str) -> str:
    if not out or not out.isprintable():
        raise UsageError(f"--out cannot be {out!r}. Give a folder whose name is plain text.")
    return cluster.lasting_output(out)
