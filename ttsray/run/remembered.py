"""An option that is left out changes nothing: a run keeps the dataset's, or stops and prints the command."""

import os
import shlex
from collections.abc import Iterable, Iterator

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.wording import counted, printable
from ttsray.recipes.graph import Graph
from ttsray.recipes.load import packaged_recipes, remembered_settings, settings_for
from ttsray.recipes.section import SEGMENTER, owner_of
from ttsray.run.command import Command
from ttsray.store import upgrade
from ttsray.store.corrections.file import Edit, read_edits
from ttsray.store.dataset import DatasetInfo
from ttsray.store.workspace import Workspace

_HOW_TO_PARSE = ("format", "columns", "encoding")
"""Left out, they may be forgotten or no longer wanted, since the source may have been mended. Either guess can swap or
garble every text."""

_WHERE_AUDIO_IS = ("audio_root", "replace_prefix")
"""They hold for the sources that they were given with. For others, the guards notice audio that is lost or other."""


def default_recipe(default: str, out: str) -> str:
    """A forgotten ``--recipe`` must not replace the columns of a dataset that another recipe made."""
    last = Workspace(out).last
    if last is None:
        return default
    name = last.recipe["name"]
    typed = (last.command or {}).get("recipe", name)  # a file may have the default's name
    if typed.lower() != default:
        earlier = typed if name == default else name
        raise UsageError(
            f"{out} was made with the recipe {earlier}. To repeat its settings, run: ttsray update {shlex.quote(out)}. "
            "To change them, give --recipe."
        )
    return default


def last_command(last: DatasetInfo) -> Command:
    """For a dataset that holds none, as much of it as the stored recipe tells."""
    if last.command:
        command = Command.model_validate(last.command)
        return command.model_copy(update={"settings": upgrade.todays_settings(command.settings, last.recipe)})
    recipe, settings = settings_for(last.recipe)
    return Command(folder=None, sources=["SOURCE"], recipe=recipe, settings=settings)


def with_remembered(typed: Command, last: DatasetInfo, out: str) -> Command:
    """The command with the last run's options in the place of those that it leaves out."""
    earlier = last_command(last)
    if earlier.folder and not is_working_folder(earlier.folder):
        earlier = earlier.with_absolute_paths()
    left_out = earlier.model_dump(exclude_defaults=True, exclude=typed.model_fields_set)

    # Without a stored command, nobody knows what of a recipe was in its file, and what was set on top of that.
    is_known = last.command or typed.recipe.lower() in packaged_recipes()
    settings, is_same_recipe = remembered_settings(
        earlier.settings if is_known else [], typed.settings, last.recipe, typed.recipe
    )
    names = ["corrections", "shard_mb"]
    if is_same_recipe:
        names.append("models")
    if not _locations(earlier).isdisjoint(_locations(typed)):
        names += _WHERE_AUDIO_IS
    command = typed.model_copy(update={name: left_out[name] for name in names if name in left_out})
    command.settings = settings

    if parsing := {name: left_out[name] for name in _HOW_TO_PARSE if name in left_out}:
        whole = command.model_copy(update=parsing)
        raise UsageError(
            f"The sources of {out} were read with {whole.options_beyond(command)}, which this command leaves out. "
            f"To read them so again:\n  {whole.line(out)}\nTo read them without:\n  {command.line(out)} --as-typed"
        )
    return command


def check_model_files(command: Command, graph: Graph, last: DatasetInfo, out: str) -> None:
    """Refuse a download that is not the file which the dataset was made with, under that name."""
    reference = next(_swapped(graph, last), None)
    if reference and command.models is None:
        with_folder = command.model_copy(update={"models": "FOLDER"})
        raise UsageError(
            f"{out} was made with another {reference} than the hub gives, as when --models is left out. The dataset "
            f"is unchanged. To keep its values, name the folder with its model files:\n  {with_folder.line(out)}\n"
            f"To compute them anew with the hub's:\n  {command.line(out)} --as-typed"
        )


def check_corrections_file(command: Command, edits: Iterable[Edit], last: DatasetInfo, out: str) -> None:
    """Refuse a file that would push out the last one's work. It may be an addition, or a later version of that."""
    earlier = (last.command or {}).get("corrections")
    if not earlier or earlier == command.corrections:
        return
    cells = {(edit.id, edit.field) for edit in edits}
    undone = [edit for edit in read_edits([earlier]) if (edit.id, edit.field) not in cells]
    if undone:
        example = printable(f"the {undone[0].field} of {undone[0].id[:80]}")
        raise UsageError(
            f"{command.corrections} would take the place of {earlier}, and undo {counted(len(undone), 'correction')} "
            f"in {out}, such as {example}. The dataset is unchanged. To keep them, copy those lines into the new file. "
            "To give them up, delete them from the earlier file, or move that away."
        )


def is_working_folder(folder: str) -> bool:
    return os.path.isdir(folder) and os.path.samefile(folder, ".")


def _locations(command: Command) -> set[str]:
    return set(map(storage.absolute, command.sources))


def _swapped(graph: Graph, last: DatasetInfo) -> Iterator[str]:
    hashes = {file.reference: file.sha256 for node in graph.nodes.values() for file in node.files.values()}
    recipe = graph.recipe.to_dict()
    for section, part in last.parts.items():
        owner = owner_of(section)
        # The same settings may find a model under other file names in a folder than on the hub.
        is_unchanged = owner != SEGMENTER and recipe.get(owner) == last.recipe.get(owner)
        for file in part.models.values():
            is_wanted = is_unchanged or file.reference in hashes
            if file.reference.startswith("hf://") and is_wanted and file.sha256 not in hashes.values():
                yield file.reference
