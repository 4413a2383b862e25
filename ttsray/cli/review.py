"""``ttsray review``."""

from typing import Annotated

import typer

from ttsray.cli.options import Dataset, option


def review(
    out: Dataset,
    corrections: Annotated[
        str | None, option("--corrections", "FILE", "Save the edits here. Default: OUT/corrections.csv")
    ] = None,
    port: Annotated[int, option("--port", "N", "The page's port. 0 takes any free one.", min=0, max=65535)] = 0,
) -> None:
    """Listen to a dataset in your browser, correct its transcripts, speakers and cuts, and drop clips."""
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
