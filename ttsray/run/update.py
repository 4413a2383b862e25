"""``ttsray.update``: repeat the command that made a dataset."""

import contextlib
import os
import shlex
from collections.abc import Iterable

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.recipes.load import later_settings
from ttsray.recipes.options import step_settings, transcribe_settings
from ttsray.run.command import Command, absolute_path
from ttsray.run.prepare import Location, Summary, given, output_location, run_command
from ttsray.run.remembered import is_working_folder, last_command
from ttsray.sources.opening import as_list
from ttsray.store.dataset import StoredDataset, open_dataset


def update(
    out: Location,
    *,
    add: Location | Iterable[Location] = (),
    settings: Iterable[str] = (),
    models: Location | None = None,
    model: str | None = None,
    language: str | None = None,
    speakers: int | Iterable[int | str] | None = None,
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
    **steps: bool,
) -> Summary:
    """Bring a dataset up to date with its own sources, options and settings. The arguments go on top of those.

    While it runs, the process works in the folder where the dataset was prepared: relative paths start there.
    """
    dataset = open_dataset(output_location(os.fspath(out)))
    stored = _stored_command(dataset)
    transcribing = transcribe_settings(model, language, speakers)
    _check_fit(dataset, bool(transcribing), steps.get("check_transcripts", False))
    typed = Command(
        folder=".",
        sources=as_list(add),
        recipe=stored.recipe,
        settings=[*step_settings(steps), *transcribing, *as_list(settings)],
        models=None if models is None else os.fspath(models),
    )
    if stored.folder and not is_working_folder(stored.folder):
        typed = typed.with_absolute_paths()  # a path that is typed now starts at the present folder
    changes = {
        "sources": _with_added(stored, typed.sources),
        "settings": later_settings(stored.settings, typed.settings, dataset.info.recipe),
        "models": typed.models,
        "corrections": corrections and storage.absolute(corrections),
        "device": device,
        "actors": actors,
        "gpus_per_actor": gpus_per_actor,
        "max_rejected": max_rejected,
    }
    command = stored.model_copy(update=given(changes))
    with contextlib.chdir(command.folder or "."):
        return run_command(command, dataset.location, None, address, in_process, allow_shrink, dry_run, progress)


def _stored_command(dataset: StoredDataset) -> Command:
    command = last_command(dataset.info)
    if dataset.info.command is None:
        raise UsageError(
            f"{dataset.location} was made by a release that did not store its sources. Run this once, with the "
            f"sources, the reading options and any --models that it was made with. It encodes nothing again, and "
            f"stops if a model file differs.\n  {command.line(dataset.location)}"
        )
    if command.folder and not os.path.isdir(command.folder):
        if not all(map(_is_absolute, command.sources)):
            raise UsageError(
                f"{dataset.location} was prepared in the folder {command.folder}, which is gone. "
                f"Run this once, where its sources are now:\n  {command.line(dataset.location)}"
            )
        command.folder = None
    return command


def _check_fit(dataset: StoredDataset, transcribing: bool, check_transcripts: bool) -> None:
    is_transcribed = "text_source" in dataset.columns
    if check_transcripts and is_transcribed:
        raise UsageError(
            f"--check-transcripts is for a corpus with transcripts of its own. Those of {dataset.location} are what "
            f"Whisper heard, or were compared with it. To proofread them: ttsray review {shlex.quote(dataset.location)}"
        )
    if transcribing and not is_transcribed:
        raise UsageError(
            f"--model, --language and --speakers are options of transcribe, which did not make {dataset.location}. "
            "For the Whisper of --check-transcripts, give --set asr.model=NAME or --set asr.language=CODE."
        )


def _with_added(command: Command, added: list[str]) -> list[str]:
    """A source that the dataset has already is not read twice, however it is spelt."""
    folder = command.folder or "."
    known = {absolute_path(source, folder) for source in command.sources}
    by_location = {absolute_path(source, folder): source for source in added}
    return [*command.sources, *(source for location, source in by_location.items() if location not in known)]


def _is_absolute(path: str) -> bool:
    return storage.is_remote(path) or os.path.isabs(os.path.expanduser(path))
