"""What a Whisper checkpoint must hold, and its special tokens. It imports no torch."""

from typing import NamedTuple

from ttsray.nets.shapes import RATE, Shapes, layer_shapes

WINDOW = 30 * RATE
"""The samples that the model hears at once."""
FRAMES = 1500
HEAD_WIDTH = 64


class Vocabulary(NamedTuple):
    start: int
    end: int
    no_speech: int
    languages: dict[str, int]
    """By code. An English-only model has none."""
    task: list[int]
    """What follows the language in the prompt."""
    never: list[int]
    never_first: list[int]

    def prompt(self, language: int | None) -> list[int]:
        """What comes before a text. ``language`` is a token, which a model for English alone does not take."""
        return [self.start, *([language] if language and self.languages else []), *self.task]


def whisper_shapes(bands: int, width: int, depths: tuple[int, int], tokens: int, positions: int) -> Shapes:
    """``depths`` are the encoder's and the decoder's."""
    shapes = layer_shapes("encoder.conv1", width, bands, 3) | layer_shapes("encoder.conv2", width, width, 3)
    shapes["encoder.embed_positions.weight"] = (FRAMES, width)
    shapes["decoder.embed_positions.weight"] = (positions, width)
    shapes["decoder.embed_tokens.weight"] = (tokens, width)
    attentions = {"encoder": ["self_attn"], "decoder": ["self_attn", "encoder_attn"]}
    for half, depth in zip(attentions, depths, strict=True):
        shapes |= layer_shapes(f"{half}.layer_norm", width)
        for layer in (f"{half}.layers.{i}" for i in range(depth)):
            for name in (f"{layer}.{attention}" for attention in attentions[half]):
                shapes |= layer_shapes(f"{name}_layer_norm", width) | {f"{name}.k_proj.weight": (width, width)}
                for part in ("q", "v", "out"):
                    shapes |= layer_shapes(f"{name}.{part}_proj", width, width)
            shapes |= layer_shapes(f"{layer}.final_layer_norm", width)
            shapes |= layer_shapes(f"{layer}.fc1", 4 * width, width) | layer_shapes(f"{layer}.fc2", width, 4 * width)
    return shapes
