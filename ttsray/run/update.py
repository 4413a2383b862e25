"""``ttsray.update``: repeat the command that made a dataset."""

import contextlib
import os
import shlex
from collections.abc import Iterable
from typing import Any

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.recipes.load import later_settings, settings_for
from ttsray.run.command import CHECK_TRANSCRIPTS, Command
from ttsray.run.prepare import Location, Summary, output_location, run_command, strings
from ttsray.store.dataset import StoredDataset, open_dataset


def update(
    out: Location,
    *,
    settings: Iterable[str] = (),
    check_transcripts: bool = False,
    corrections: Location | None = None,
    address: str | None = None,
    in_process: bool = False,
    device: str | None = None,
    actors: int | None = None,
    gpus_per_actor: float | None = None,
    allow_shrink: bool = False,
    max_rejected: float | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Summary:
    """Bring a dataset up to date with its own sources, options and settings. The arguments go on top of those.

    While it runs, the process works in the folder where the dataset was prepared: relative paths start there.
    """
    arguments = {"device": device, "actors": actors, "gpus_per_actor": gpus_per_actor, "max_rejected": max_rejected}
    location, command = _stored_command(out, settings, check_transcripts, corrections, **arguments)
    with contextlib.chdir(command.folder or "."):
        return run_command(command, location, None, address, in_process, allow_shrink, dry_run, progress)


def _stored_command(
    out: Location, settings: Iterable[str], check_transcripts: bool, corrections: Location | None, **options: Any
) -> tuple[str, Command]:
    """The dataset's location, and its command with these changes."""
    dataset = open_dataset(output_location(os.fspath(out)))
    if dataset.info.command is None:
        raise UsageError(
            f"{dataset.location} was made by a release that did not store its sources. Run this once, with the sources "
            f"and reading options that it was made from. It encodes nothing again.\n  {_first_command(dataset)}"
        )
    if check_transcripts and "text_source" in dataset.columns:
        raise UsageError(
            f"--check-transcripts is for a corpus with transcripts of its own. Those of {dataset.location} are what "
            f"Whisper heard, or were compared with it. To proofread them: ttsray review {shlex.quote(dataset.location)}"
        )
    command = Command.model_validate(dataset.info.command)
    if command.folder and not os.path.isdir(command.folder):
        if not all(map(_is_absolute, command.sources)):
            raise UsageError(
                f"{dataset.location} was prepared in the folder {command.folder}, which is gone. "
                f"Run this once, where its sources are now:\n  {command.line(dataset.location)}"
            )
        command.folder = None
    added = [_from_here(setting, command.folder) for setting in strings(settings)]
    added = [*CHECK_TRANSCRIPTS, *added] if check_transcripts else added
    options |= {"settings": later_settings(command.settings, added, dataset.info.recipe)}
    options |= {"corrections": corrections and storage.absolute(corrections)}
    return dataset.location, command.model_copy(update={k: value for k, value in options.items() if value is not None})


def _is_absolute(path: str) -> bool:
    return storage.is_remote(path) or os.path.isabs(os.path.expanduser(path))


def _from_here(setting: str, folder: str | None) -> str:
    """A path that is typed now starts at the present folder. A bare word, such as a kind, is no path."""
    key, _, value = setting.partition("=")
    is_path = ("/" in value or "." in value or key.endswith(".model")) and os.path.exists(value)
    with contextlib.suppress(OSError):
        if is_path and folder and not os.path.samefile(folder, "."):
            return f"{key}={os.path.abspath(value)}"
    return setting


def _first_command(dataset: StoredDataset) -> str:
    recipe, settings = settings_for(dataset.info.recipe)
    return Command(folder=None, sources=["SOURCE"], recipe=recipe, settings=settings).line(dataset.location)
