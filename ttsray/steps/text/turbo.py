"""The kind ``turbo``: the GPT-2 tokenizer of Chatterbox Turbo, with the end-of-text id that its trainer expects."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder, UnreachableModelFile, within
from ttsray.steps.step import Files
from ttsray.steps.text.tokenize import TextStep
from ttsray.text.tokenizers import TextTokenizer, Tokens
from ttsray.text.tokenizers.json_tokenizer import JsonTokenizer, read_spec, read_tokenizer

if TYPE_CHECKING:
    from tokenizers import Tokenizer

END_OF_TEXT = "<|endoftext|>"
_TOKEN_FIELDS = ("content", "single_word", "lstrip", "rstrip", "normalized", "special")


class _TurboTokenizer(JsonTokenizer):
    def encode(self, text: str) -> Tokens:
        ids, lost = super().encode(text)
        return Tokens([*ids, self.vocab[END_OF_TEXT]] if ids else ids, lost)


class Turbo(TextStep):
    kind: str = "turbo"

    model: str = "hf://ResembleAI/chatterbox-turbo"
    """A folder, a hub repository, or one ``tokenizers`` file."""

    def find_files(self, finder: ModelFinder) -> Files:
        if self.model.lower().endswith(".json") or ".json@" in self.model or Path(self.model).is_file():
            return {"tokenizer": finder.file(self.model)}
        # A folder saved by transformers 5 has a tokenizer.json, and may have a stale vocab.json beside it. A folder
        # shared with standard Chatterbox has that model's tokenizer.json.
        try:
            whole = finder.optional(within(self.model, "tokenizer.json"))
        except UnreachableModelFile:  # a cache that another program filled may well hold the other form
            whole = None
        if whole and b'"ByteLevel"' in whole.path().read_bytes():
            files, extras = {"tokenizer": whole}, ["tokenizer_config"]
        else:
            files = {
                "vocab": finder.file(within(self.model, "vocab.json")),
                "merges": finder.file(within(self.model, "merges.txt")),
            }
            extras = ["tokenizer_config", "added_tokens", "special_tokens_map"]
        for role in extras:
            if file := finder.optional(within(self.model, f"{role}.json")):
                files[role] = file
        return files

    def read(self, files: Files) -> bytes:
        name = next(iter(files.values())).reference
        config = _read_object(files, "special_tokens_map") | _read_object(files, "tokenizer_config")
        data = super().read(files) if "tokenizer" in files else _gpt2_file(files, config)
        tokenizer = read_tokenizer(data, name)
        try:
            _add_numbered_tokens(tokenizer, _read_object(files, "added_tokens"), config)
            _add_special_tokens(tokenizer, config)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UsageError(f"The list of added tokens beside {name} is damaged ({error!r}).") from error
        return tokenizer.to_str().encode()

    def open(self, data: bytes, name: str) -> TextTokenizer:
        tokenizer = _TurboTokenizer(read_spec(data, name), mark_spaces=False, match_special=True, add_special=False)
        if END_OF_TEXT not in tokenizer.vocab:
            raise UsageError(
                f"{name} is no Chatterbox Turbo tokenizer: it lacks {END_OF_TEXT}. "
                f"For any other tokenizers file, add --set text.kind=tokenizers."
            )
        tokenizer.pad_id = 0  # what the fine-tuning kit pads with
        return tokenizer

    def stored_facts(self, files: Files) -> dict[str, Any]:
        return super().stored_facts(files) | {"tokenizer_len": self.tokenizer(files).vocab_size}


def _add_numbered_tokens(tokenizer: "Tokenizer", ids: dict[str, Any], config: dict[str, Any]) -> None:
    from tokenizers import AddedToken

    tokens = {int(id): {"content": content} for content, id in ids.items()}
    tokens |= {int(id): token for id, token in config.get("added_tokens_decoder", {}).items()}
    added = []
    for _, token in sorted(tokens.items()):
        added.append(AddedToken(**{key: token[key] for key in _TOKEN_FIELDS if key in token}))
    tokenizer.add_tokens(added)


def _add_special_tokens(tokenizer: "Tokenizer", config: dict[str, Any]) -> None:
    named = [config.get(f"{role}_token") for role in ("bos", "eos", "unk", "pad")]
    if tokenizer.token_to_id(END_OF_TEXT) is not None:
        named.append(END_OF_TEXT)
    named += config.get("additional_special_tokens") or []
    special = [token["content"] if isinstance(token, dict) else token for token in named if token]
    present = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    tokenizer.add_special_tokens([token for token in special if token not in present])


def _read_object(files: Files, role: str) -> dict[str, Any]:
    if role not in files:
        return {}
    try:
        return dict(json.loads(files[role].path().read_bytes()))
    except (TypeError, ValueError) as error:
        raise UsageError(f"{files[role].reference} is damaged ({error}). Download it again.") from error


def _gpt2_file(files: Files, config: dict[str, Any]) -> bytes:
    lines = files["merges"].path().read_text("utf-8-sig", errors="replace").split("\n")
    merges = [line for line in lines if line and not line.startswith("#version")]
    byte_level = {"type": "ByteLevel", "add_prefix_space": bool(config.get("add_prefix_space")), "trim_offsets": True}
    model = {"type": "BPE", "vocab": _read_object(files, "vocab"), "merges": merges}
    return json.dumps({"version": "1.0", "model": model, "pre_tokenizer": byte_level, "decoder": byte_level}).encode()
