"""What an executor is given to compute."""

from dataclasses import dataclass

from ttsray.plan.batches import Batch, BatchReader
from ttsray.plan.schedule import Schedule
from ttsray.recipes.node import Node
from ttsray.run.pool import Pool
from ttsray.run.stages import StageConfig


@dataclass(frozen=True)
class Work:
    config: StageConfig
    batches: list[Batch]
    reader: BatchReader
    schedules: list[Schedule]
    """One for each need that the batches have."""
    sections: list[str]
    """Those that ``Encode`` runs. With none, that stage is left out."""
    pool: Pool
    batch_s: float
    """The audio in a full batch."""
    batch_bytes: int
    """About the most that a batch takes between two stages."""


def may_load_a_model(node: Node) -> bool:
    """Nobody can tell what a user's own step loads. A quick step's file, such as a tokenizer, is no model."""
    is_users = node.section.origin is not None
    has_weights = bool(node.files) and node.place != "quick"
    return node.place == "device" or is_users or has_weights
