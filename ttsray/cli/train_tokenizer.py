"""``ttsray train-tokenizer``."""

import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ttsray.cli import options
from ttsray.cli.options import option
from ttsray.core.batching import batched
from ttsray.core.errors import TtsrayError, UsageError

if TYPE_CHECKING:
    from ttsray.sources import SourceOptions
    from ttsray.steps.text.training.lines import Lines
    from ttsray.steps.text.training.result import Trained

MAX_VOCAB_SIZE = 1_000_000
_LINES_AT_ONCE = 1000  # enough to tell their language, for phonemes


class Kind(StrEnum):
    bpe = "bpe"
    sentencepiece = "sentencepiece"


class ModelType(StrEnum):
    unigram = "unigram"
    bpe = "bpe"


class Preset(StrEnum):
    dlas = "dlas"


def train_tokenizer(
    out: Annotated[str, option("--out", "FILE", "The tokenizer file to write.")],
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE", help="Manifests, folders, plain text files or globs.")
    ] = None,
    kind: Annotated[
        Kind, option("--kind", None, "A BPE in a tokenizers JSON file, or a SentencePiece model.", case_sensitive=False)
    ] = Kind.bpe,
    vocab_size: Annotated[
        int | None,
        option(
            "--vocab-size", "N", "The number of tokens, old ones included with --extend.", min=1, max=MAX_VOCAB_SIZE
        ),
    ] = None,
    model_type: Annotated[
        ModelType | None,
        option("--model-type", None, "SentencePiece's algorithm. Default: unigram", case_sensitive=False),
    ] = None,
    preset: Annotated[
        Preset | None, option("--preset", None, "Train as DL-Art-School does, on plain English.", case_sensitive=False)
    ] = None,
    extend: Annotated[
        str | None, option("--extend", "FILE", "Add the text's new characters to this tokenizers file. Its ids stay.")
    ] = None,
    text: Annotated[
        list[str] | None,
        option("--text", "FILE", "A file or glob to read as plain text, even if it looks like a table."),
    ] = None,
    clean: Annotated[
        list[str] | None, option("--clean", "STEPS", "Clean the text first, as with nfkc,lower. Default: no cleaning.")
    ] = None,
    recipe: Annotated[
        str | None, option("--recipe", "NAME|FILE", "Clean the text as this recipe does.", options.RECIPE)
    ] = None,
    settings: options.Settings = None,
    format: options.Format = None,
    columns: options.Columns = None,
    audio_root: options.AudioRoot = None,
    replace_prefix: options.ReplacePrefix = None,
    encoding: options.Encoding = None,
) -> None:
    """Train a text tokenizer on transcripts or plain text, or add a language to one. No audio is needed."""
    from ttsray.core import storage
    from ttsray.sources import SourceOptions
    from ttsray.steps.text import TOKENIZERS
    from ttsray.steps.text.training.lines import Lines
    from ttsray.steps.text.training.result import measure_fit

    steps = _steps(clean, recipe, settings or [])
    reading = SourceOptions(format, columns, audio_root, tuple(replace_prefix or ()), encoding or "utf-8")
    manifests, plain = _sort_sources(sources or [], text or [], reading)
    location = _output(out, [*manifests, *plain, *filter(None, [extend])])
    train = _trainer(kind, vocab_size, model_type, preset, extend)

    with tempfile.TemporaryDirectory(prefix="ttsray-") as folder:
        lines = Lines(_cleaned_texts(manifests, plain, reading, steps), Path(folder, "lines"))
        if not lines.count:
            raise TtsrayError("The sources hold no text to train on.")
        trained = train(lines)
        tokenizer = TOKENIZERS[trained.kind]().open(trained.data, out)
        fit = measure_fit(tokenizer, lines)
    try:
        storage.write_bytes(location, trained.data)
    except OSError as error:
        raise UsageError(f"{out} cannot be written ({error}). Give another --out.") from error

    use = [f"text.kind={trained.kind}", f"text.model={out}"]
    if steps:
        use.append(f"text.clean={','.join(steps)}")
    print(f"Wrote {out} with {tokenizer.vocab_size:,} entries.", *trained.notes, sep="\n")
    print("Use it with:", *(f"--set {shlex.quote(setting)}" for setting in use))
    print(*fit, sep="\n")


def _steps(clean: list[str] | None, recipe: str | None, settings: list[str]) -> list[str]:
    from ttsray.steps.text.cleaning import parse_steps

    if not (recipe or settings):
        return parse_steps(clean)
    if clean:
        raise UsageError("Give the cleaning steps once: with --clean, or with --recipe and --set text.clean=STEPS.")
    from ttsray.recipes.load import load_recipe
    from ttsray.steps.text import TOKENIZERS

    sections = load_recipe(recipe or "units", settings).sections.values()  # units cleans nothing itself
    for section in sections:
        if section.kind in TOKENIZERS:
            return list(TOKENIZERS[section.kind](**section.settings).clean)
    raise UsageError(f"The recipe {recipe} reads no text. Name another, or give the steps with --clean.")


def _trainer(
    kind: Kind, size: int | None, model_type: ModelType | None, preset: Preset | None, extend: str | None
) -> "Callable[[Lines], Trained]":
    from ttsray.core.model_files import ModelFinder, file_or_within
    from ttsray.steps.text.training import bpe, sentencepiece_model
    from ttsray.steps.text.training import extend as extending
    from ttsray.text.tokenizers.json_tokenizer import read_spec

    if kind is Kind.sentencepiece and (preset or extend):
        raise UsageError(f"{'--preset' if preset else '--extend'} makes a tokenizers file. Use it with --kind bpe.")
    if model_type and kind is not Kind.sentencepiece:
        raise UsageError("--model-type chooses the algorithm of SentencePiece. Add --kind sentencepiece.")
    if preset and extend:
        raise UsageError("--preset trains a new vocabulary, and --extend adds to an old one. Give one of them.")
    if extend:
        spec = read_spec(ModelFinder().file(file_or_within(extend, "tokenizer.json")).path().read_bytes(), extend)
        return lambda lines: extending.extend(spec, extend, lines, size)
    if preset:
        return lambda lines: bpe.train_dlas(lines, size or bpe.DLAS_SIZE)
    if size is None:
        raise UsageError("Give the number of entries, such as --vocab-size 255.")
    if kind is Kind.bpe:
        return lambda lines: bpe.train_voice_bpe(lines, size)
    return lambda lines: sentencepiece_model.train_sentencepiece(lines, size, str(model_type or ModelType.unigram))


def _sort_sources(sources: list[str], texts: list[str], reading: "SourceOptions") -> tuple[list[str], list[str]]:
    """The sources to read as manifests, and the files to read as plain text."""
    from ttsray.cli.plain_text import is_plain, matching_files

    if not sources and not texts:
        raise UsageError("Give a SOURCE to train on: a manifest, a folder or a plain text file.")
    manifests, plain = [], []
    for pattern in texts:
        files = matching_files(pattern)
        if not files:
            raise UsageError(f"--text {pattern} names no file. For a folder, give a glob such as 'FOLDER/**/*.txt'.")
        plain += files
    for source in sources:
        files = [] if reading.format or reading.columns else matching_files(source)
        found = {file for file in files if is_plain(file, reading)}
        plain += sorted(found)
        manifests += [file for file in files if file not in found] if found else [source]
    return manifests, plain


def _output(out: str, inputs: list[str]) -> str:
    from ttsray.core import storage
    from ttsray.run.ray.cluster import lasting_output

    location = lasting_output(out)
    if out.endswith("/") or storage.is_folder(location):
        raise UsageError(f"--out {out} is a folder. Name a file, such as {out.rstrip('/')}/tokenizer.json.")
    if os.path.realpath(location) in {os.path.realpath(storage.absolute(source)) for source in inputs}:
        raise UsageError(f"--out {out} is one of the inputs, and would be overwritten. Name a new file.")
    return location


def _cleaned_texts(
    manifests: list[str], plain: list[str], reading: "SourceOptions", steps: Sequence[str]
) -> Iterator[str]:
    from ttsray.cli.plain_text import plain_lines
    from ttsray.core.wording import counted
    from ttsray.steps.text.cleaning import clean_rows

    if manifests:
        yield from _transcripts(manifests, reading, steps)
    count = 0
    for file in plain:
        for some in batched(plain_lines(file, reading), _LINES_AT_ONCE):
            count += len(some)
            yield from clean_rows({"text": some}, steps)
    if plain:
        named = plain[0] if len(plain) == 1 else f"{plain[0]} and {counted(len(plain) - 1, 'more file')}"
        print(f"Read {counted(count, 'line')} of plain text from {named}.", file=sys.stderr)


def _transcripts(manifests: list[str], reading: "SourceOptions", steps: Sequence[str]) -> Iterator[str]:
    from ttsray.core.wording import counted
    from ttsray.sources.corpus import iter_rows, with_transcripts
    from ttsray.steps.text.cleaning import check_columns, clean_table

    used = skipped = 0
    names: set[str] = set()
    try:
        for rows in iter_rows(manifests, reading):
            usable = with_transcripts(rows)
            used, skipped = used + len(usable), skipped + len(rows) - len(usable)
            names.update(rows.column_names)
            yield from clean_table(usable, steps)
    except UsageError as error:
        raise UsageError(f"{error} If it is plain text, give it with --text.") from error
    check_columns(sorted(names), steps)
    rest = f" Skipped {counted(skipped, 'row')} that ttsray check rejects." if skipped else ""
    print(f"Read {counted(used, 'transcript')}.{rest}", file=sys.stderr)
