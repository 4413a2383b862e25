"""``ttsray review``."""

from typing import Annotated

import typer

from ttsray.cli.options import Dataset


def review(
    out: Dataset,
    corrections: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Save edits here, on top of the dataset's own corrections file."),
    ] = None,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, show_default=False, help="By default, any free port.")
    ] = 0,
) -> None:
    """Listen to a dataset in your browser, and correct its transcripts and speakers."""
    from ttsray.review.server import Server, listen
    from ttsray.review.session import Session
    from ttsray.run.noise import no_native_noise

    with listen(port) as listener:
        session = Session(out, corrections)
        server = Server(session, listener)
        typer.echo(f"Open {server.address}")
        typer.echo(f"Each edit is saved at once to {session.file.location}")
        typer.echo(f"To apply them, run: {session.command}")
        typer.echo("Ctrl-C ends the page.")
        with no_native_noise():
            server.run()
