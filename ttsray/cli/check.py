"""``ttsray check``."""

from typing import Annotated

from ttsray.cli import options
from ttsray.core.errors import TtsrayError, UsageError


def check(
    sources: options.Sources,
    recipe: Annotated[
        str | None,
        options.option(
            "--recipe", "NAME|FILE", "Also check against this recipe's limits and tokenizer.", options.RECIPE
        ),
    ] = None,
    rows: Annotated[bool, options.option("--rows", None, "Print each row as JSON, in place of the summary.")] = False,
    models: options.Models = None,
    settings: options.Settings = None,
    format: options.Format = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    replace_prefix: options.ReplacePrefix = None,
    encoding: options.Encoding = None,
    language: Annotated[
        str | None, options.option("--language", "CODE", "Which subtitles to read, if a recording has several.")
    ] = None,
) -> None:
    """Show how a corpus is read and what is wrong with it, without running a model."""
    from ttsray.cli.check_summary import json_lines, reading_lines
    from ttsray.cli.inspection import Inspection
    from ttsray.run.progress import Progress
    from ttsray.run.workers import Workers
    from ttsray.sources import SourceOptions, read_sources

    if recipe is None and (settings or models):
        raise UsageError(f"{'--set' if settings else '--models'} belongs to a recipe. Add --recipe NAME.")
    inspection = Inspection(recipe, settings or (), models)
    reading = SourceOptions(format, columns, audio_root, replace_prefix or (), encoding or "utf-8")
    with Workers(None, None, Progress(False)) as workers:
        corpus = read_sources(
            sources,
            reading,
            need_text=inspection.needs_text,
            recordings=inspection.recordings,
            language=language or inspection.language,
            tasks=workers,
        )
        if not rows:
            print(*reading_lines(corpus), sep="\n", flush=True)
        show = (lambda table: print(*json_lines(table), sep="\n")) if rows else None
        summary, coverage = inspection.run(corpus, workers, show)
        if not rows:
            print("", *summary.lines(corpus), *coverage, sep="\n", flush=True)
    if not summary.usable:
        raise TtsrayError(f"No row is usable ({summary.reasons()}).")
