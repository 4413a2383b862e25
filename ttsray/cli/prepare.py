import sys
from typing import Annotated, Any

import typer

from ttsray.cli import options


def _option(name: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


_RESOURCES = "Resources"
_SCHEDULES = "Reruns and schedules"


def prepare(
    sources: options.Sources,
    out: Annotated[str, _option("--out", "OUT", "The dataset's folder, or an s3:// URI.")],
    recipe: Annotated[
        str | None, _option("--recipe", "NAME|FILE", "Default: chatterbox. See: ttsray recipes", "Recipe")
    ] = None,
    models: options.Models = None,
    settings: options.Settings = None,
    pt: Annotated[str | None, _option("--pt", "clips|shards", "Also write a .pt file per clip or per shard.")] = None,
    shard_mb: Annotated[float, _option("--shard-mb", "MB", "The size that shards are merged to.")] = 32,
    as_json: Annotated[bool, _option("--json", None, "End standard output with the figures as JSON.")] = False,
    format: options.Format = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    replace_prefix: options.ReplacePrefix = None,
    encoding: options.Encoding = "utf-8",
    address: Annotated[str | None, _option("--address", "ADDRESS", "A Ray cluster to run on.", _RESOURCES)] = None,
    device: Annotated[str, _option("--device", "auto|cpu|cuda", "Where the models run.", _RESOURCES)] = "auto",
    actors: Annotated[int | None, _option("--actors", "N", "Default: one per GPU, or per core.", _RESOURCES)] = None,
    gpus_per_actor: Annotated[float, _option("--gpus-per-actor", "SHARE", "0.5 puts two on each.", _RESOURCES)] = 1,
    dry_run: Annotated[bool, _option("--dry-run", None, "Print what would be done.", _SCHEDULES)] = False,
    allow_shrink: Annotated[
        bool, _option("--allow-shrink", None, "Let the dataset lose over 10% of its rows.", _SCHEDULES)
    ] = False,
    max_rejected: Annotated[
        float | None, _option("--max-rejected", "FRACTION", "Fail if more of the rows are rejected.", _SCHEDULES)
    ] = None,
) -> None:
    """Turn a corpus into a dataset, or bring one up to date."""
    import json

    from ttsray.execute import prepare as pipeline

    pipeline.check_fraction(max_rejected)
    try:
        summary = pipeline.prepare(
            sources,
            out,
            recipe,
            models=models,
            settings=settings or (),
            pt=pt,
            format=format,
            columns=columns,
            audio_root=audio_root,
            replace_prefix=replace_prefix or (),
            encoding=encoding,
            address=address,
            device=device,
            actors=actors,
            gpus_per_actor=gpus_per_actor,
            shard_mb=shard_mb,
            allow_shrink=allow_shrink,
            dry_run=dry_run,
        )
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept: run the same command to go on.", file=sys.stderr)
        raise typer.Exit(130) from None
    print(summary, file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps({name: value for name, value in vars(summary).items() if not name.startswith("_")}))
    pipeline.check_rejected(summary, max_rejected)  # last, so that a failing run prints its figures too
