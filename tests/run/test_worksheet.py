"""What the engine makes of whatever a step gives. A step is a plain object, so none of this needs Ray."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from ttsray import TtsrayError
from ttsray.recipes.node import Node
from ttsray.recipes.section import Section
from ttsray.run.worksheet import Worksheet
from ttsray.steps import Column, Rejection

NODE = Node(Section("mine", "my:Step"), (), ("n",), (Column("x", "float32", (2, None)),), "cpu")
GOOD = np.ones((2, 3))


def run(function):
    sheet = Worksheet(pa.table({"id": list("abcd"), "n": range(4)}))
    sheet.run(NODE, function, range(4))
    return sheet.kept()["id"].to_pylist(), {row: why.reason for row, (why, _) in sheet.rejected.items()}


def test_a_row_is_rejected_by_value_by_raising_or_for_nan():
    def raising(batch):
        if 2 in batch["n"]:
            raise Rejection("noisy", "too much")
        return {"x": torch.ones(len(batch["n"]), 2, 3)}

    assert run(raising) == (["a", "b", "d"], {2: "noisy"})
    given = [Rejection("noisy"), GOOD, GOOD * np.nan, GOOD * 1e60]
    assert run(lambda batch: {"x": given}) == (["b"], {0: "noisy", 2: "not_finite", 3: "not_finite"})


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (
            {"x": [GOOD, GOOD.T, GOOD, GOOD]},
            r"declares x as float32 \[2, any\], and gave the shape \[3, 2\] for the row b",
        ),
        ({"x": ["loud"] * 4}, "gave 'loud' for the row a"),
        ({"x": [GOOD] * 3}, "gave 3 values as x for 4 rows"),
        ({"x": 1.0}, "gave a float as x"),
        ({"y": [GOOD] * 4}, r"gave the keys \['y'\].*\['x'\]"),
        (None, "gave a NoneType"),
    ],
)
def test_a_wrong_result_gets_a_sentence_that_names_the_step(outputs, message):
    with pytest.raises(TtsrayError, match=rf"^The step mine \(my:Step\) .*{message}"):
        run(lambda batch: outputs)
