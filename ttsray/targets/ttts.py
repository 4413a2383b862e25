"""ttts: the JSON Lines file and the code files that its datasets read, and its CLVP trainer's batch.

ttts looks for a clip's codes at its ``path`` plus a suffix. So that the corpus stays untouched, each ``path`` lies in
the export, as a link to the audio.
"""

import io
import json
import os
import re
from pathlib import Path

import pyarrow as pa
import torch

from ttsray.core import storage
from ttsray.core.errors import UsageError
from ttsray.core.rows import AUDIO_REF_COLUMNS
from ttsray.core.wording import counted
from ttsray.store.dataset import StoredDataset
from ttsray.store.pt import file_names
from ttsray.store.select import Selection, selected_tables
from ttsray.targets.folder import ExportFolder, recorded_names

LIST_NAME = "data.jsonl"
TOKENIZER_NAME = "gpt_tts_tokenizer.json"
_CLIPS = "clips"
_MEL_SUFFIX = ".mel.pth"


def export(dataset: StoredDataset, selection: Selection, to: Path, models: str | None = None) -> list[str]:
    # Here, so that a trainer that wants the collator imports no step.
    from ttsray.steps.speech.melvq import SUFFIXES
    from ttsray.steps.text.cleaning import PINYIN_COLUMN, clean_table

    schema, tokenizer = dataset.schema(), dataset.info.settings_of("text_tokens")
    if "speech_tokens" not in schema.names or not tokenizer:
        raise UsageError(f"ttts needs text and speech tokens, and {dataset.location} lacks them. Use the ttts recipe.")
    to = Path(storage.absolute(to))
    is_voice_bpe = tokenizer["kind"] == "voice_bpe"
    # ttts turns the text into pinyin itself. Any other cleaning has to be done for it.
    steps = tokenizer["clean"] if is_voice_bpe and list(tokenizer["clean"]) != ["pinyin"] else []
    refs = pa.concat_tables(selected_tables(dataset, selection, ["id", *AUDIO_REF_COLUMNS]))
    links = _links(refs)
    speech = dataset.info.settings_of("speech_tokens")
    branch = speech.get("branch", "master") if speech["kind"] == "melvq" else "master"
    targets = {name: audio for name, audio in links.items() if audio}
    targets |= _mel_links(targets, to)
    names = {LIST_NAME, *(name + SUFFIXES[branch] for name in links), *targets}
    names |= {TOKENIZER_NAME} if is_voice_bpe else set()
    folder = ExportFolder(to, names, dataset)

    folder.begin()
    (to / LIST_NAME).unlink(missing_ok=True)  # an interrupted export leaves no list
    lines, clips = [], iter(links)
    columns = ["text", "speech_tokens", *{PINYIN_COLUMN}.intersection(schema.names)]
    for table in selected_tables(dataset, selection, columns):
        for text, codes, name in zip(clean_table(table, steps), table["speech_tokens"], clips, strict=False):
            # Each branch misreads the other's nesting without an error.
            _write_codes(to / (name + SUFFIXES[branch]), [codes.as_py()] if branch == "master" else codes.as_py())
            # Escaped to ASCII: ttts reads the list in the locale's encoding, and splits it at U+2028 too.
            lines.append(json.dumps({"path": str(to / name), "text": text}) + "\n")
    for name, target in targets.items():
        (to / name).unlink(missing_ok=True)
        (to / name).symlink_to(target)
    if is_voice_bpe:
        file = dataset.info.parts[str(dataset.info.section_of("text_tokens"))].assets["tokenizer.json"]
        storage.write_bytes(str(to / TOKENIZER_NAME), storage.read_bytes(dataset.check(file)))
    storage.write_bytes(str(to / LIST_NAME), "".join(lines).encode())
    folder.finish()

    unlinked = sum(audio is None for audio in links.values())
    no_mel = sum(not (to / (name + _MEL_SUFFIX)).exists() for name in links)
    wrote = f"Wrote {counted(len(lines), 'clip')} to {to / LIST_NAME}."
    return [wrote, *_warnings(dataset, branch, unlinked, no_mel)]


def _links(refs: pa.Table) -> dict[str, str | None]:
    """In row order: each clip's name in the export, and its audio if that is a whole local file."""
    links = {}
    for row, name in enumerate(file_names(refs["id"]).to_pylist()):
        audio, *span = (refs[column][row].as_py() for column in AUDIO_REF_COLUMNS)
        is_whole = all(value is None for value in span) and os.path.isfile(audio)
        extension = re.search(r"\.\w{1,5}$", audio) if is_whole else None
        links[f"{_CLIPS}/{name.removesuffix('.pt')}{extension[0] if extension else '.wav'}"] = (
            audio if is_whole else None
        )
    return links


def _mel_links(audios: dict[str, str], to: Path) -> dict[str, str]:
    """The spectrograms that ttts has written beside the audio. One that it has written into the export stays."""
    earlier = recorded_names(to)
    mels = {name + _MEL_SUFFIX: audio + _MEL_SUFFIX for name, audio in audios.items()}
    free = (name for name in mels if name in earlier or not os.path.lexists(to / name))
    return {name: mels[name] for name in free if os.path.isfile(mels[name])}


def _write_codes(path: Path, codes: list[int] | list[list[int]]) -> None:
    buffer = io.BytesIO()
    torch.save(codes, buffer)
    storage.write_bytes(str(path), buffer.getbuffer(), durable=False)


def _warnings(dataset: StoredDataset, branch: str, unlinked: int, no_mel: int) -> list[str]:
    info, warnings = dataset.info, []
    if (speech := info.settings_of("speech_tokens")["kind"]) != "melvq":
        size = f" ({ids:,} ids)" if (ids := info.vocab_sizes.get("speech_tokens")) else ""
        warnings.append(f"The codes are {speech} tokens{size}. They do not suit ttts's released models.")
    if (text := info.settings_of("text_tokens")["kind"]) != "voice_bpe":
        warnings.append(f"ttts tokenizes the text with its own voice BPE, so the dataset's {text} ids are not used.")
    if unlinked:
        warnings.append(
            f"No audio is linked for {counted(unlinked, 'clip')} (part of a file, remote or gone). "
            + ("Only the CLVP trainer does without it." if branch == "master" else "The v2 trainers need it.")
        )
    if no_mel:
        trainers = "GPT and diffusion trainers need" if branch == "master" else "diffusion trainer needs"
        warnings.append(
            f"There is no {_MEL_SUFFIX} file for {counted(no_mel, 'clip')}, which the {trainers}. "
            f"Run ttts/prepare/mel_extract.py's process_mel on each path in {LIST_NAME}."
        )
    return warnings
