"""The special tokens of a Whisper checkpoint, and the language that it was tuned for."""

from typing import Any, Self

from pydantic import BaseModel

from ttsray.nets.whisper_shapes import Vocabulary
from ttsray.text.languages import code_of

_FIRST_MULTILINGUAL_SIZE = 51_865  # an English-only model has one token fewer, though it names the languages too


class Generation(BaseModel):
    """``generation_config.json``. Older checkpoints have it in ``config.json`` and the tokenizer."""

    decoder_start_token_id: int | None = None
    eos_token_id: int | tuple[int] | None = None
    no_timestamps_token_id: int | None = None
    lang_to_id: dict[str, int] = {}
    task_to_id: dict[str, int] = {}
    suppress_tokens: list[int] | None = None
    begin_suppress_tokens: list[int] | None = None
    alignment_heads: list[tuple[int, int]] | None = None
    language: Any = None
    forced_decoder_ids: list[tuple[int, int | None]] | None = None

    def is_complete(self, vocab_size: int) -> bool:
        has_tokens = None not in (self.decoder_start_token_id, self.eos_token_id, self.no_timestamps_token_id)
        return has_tokens and (bool(self.lang_to_id) or vocab_size < _FIRST_MULTILINGUAL_SIZE)

    def with_tokens(self, added: dict[str, int], vocab_size: int) -> Self:
        """What it lacks, from the tokenizer's added tokens. Raises ``KeyError`` for one that is not there either."""
        found: dict[str, Any] = {
            "decoder_start_token_id": added["<|startoftranscript|>"],
            "eos_token_id": added["<|startoftranscript|>"] - 1,  # not every tokenizer lists it among the added ones
            "no_timestamps_token_id": added["<|notimestamps|>"],
        }
        if vocab_size >= _FIRST_MULTILINGUAL_SIZE:
            in_order = sorted(added, key=added.__getitem__)
            # The first tokenizers have iw for Hebrew.
            codes = {name: code_of(name.strip("<|>")) for name in in_order}
            found["lang_to_id"] = {f"<|{code}|>": added[name] for name, code in codes.items() if code}
            found["task_to_id"] = {"transcribe": added["<|transcribe|>"]}
        return self.model_copy(update={name: value for name, value in found.items() if not getattr(self, name)})

    @property
    def languages(self) -> dict[str, int]:
        """The token of each code."""
        return {name.strip("<|>"): token for name, token in self.lang_to_id.items()}

    def vocabulary(self, vocab_size: int) -> Vocabulary:
        """Of a complete one."""
        start, end, no_timestamps = self.decoder_start_token_id, self.eos_token_id, self.no_timestamps_token_id
        assert start is not None and end is not None and no_timestamps is not None
        end = end if isinstance(end, int) else end[0]
        task = [self.task_to_id["transcribe"]] if "transcribe" in self.task_to_id else []
        return Vocabulary(
            start=start,
            end=end,
            no_speech=no_timestamps - 1,  # its name differs between the models
            languages=self.languages,
            task=[*task, no_timestamps],
            never=sorted({*(self.suppress_tokens or ()), *range(end + 1, vocab_size)}),
            never_first=self.begin_suppress_tokens or [],
        )

    def own_language(self, forced_by_config: list[tuple[int, int | None]] | None) -> str | None:
        """The code that a fine-tuned checkpoint asks for."""
        if isinstance(self.language, str) and (code := code_of(self.language.strip("<|>"))):
            return code if code in self.languages else None
        forced = dict(self.forced_decoder_ids or forced_by_config or ()).get(1)
        code = next((code for code, token in self.languages.items() if token == forced), None)
        # OpenAI's own config.json forces English, and fine-tunes for any language inherit that.
        return None if code == "en" else code
