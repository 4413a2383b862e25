"""``ttsray report``."""

import typer

from ttsray.cli.options import Dataset


def report(out: Dataset) -> None:
    """Flag a dataset's doubtful rows, and write report.html and flags.parquet. Each run does this by itself."""
    from ttsray.report import REPORT_NAME, write_report
    from ttsray.run.noise import no_native_noise
    from ttsray.run.progress import Progress
    from ttsray.run.workers import Workers
    from ttsray.store.dataset import open_dataset

    dataset = open_dataset(out)
    with no_native_noise(), Workers(dataset.location, None, Progress(False)) as workers:
        counts = write_report(dataset, workers, warn=lambda text: typer.echo(f"Warning: {text}", err=True))
    flags = ", ".join(f"{flag} {count:,}" for flag, count in counts.items())
    typer.echo(f"Flagged rows: {flags}." if counts else "No row is flagged.")
    typer.echo(f"Open {dataset.location}/{REPORT_NAME}")
