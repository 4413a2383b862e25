"""A clip is let in when a correction sets its ``drop`` to "no" although a rule rejects it.

That is recorded in the clip's ``audio_stamp``. Rejections are remembered by stamp, so none that was made for the clip
applies any longer, and a dataset needs no further column. Only this file knows how the stamp says it.
"""

import numpy as np
import pyarrow.compute as pc

from ttsray.core.tables import Cells

_MARK = ":let-in"

IS_LET_IN_SQL = f"ends_with(audio_stamp, '{_MARK}')"


def let_in_stamps(audio_stamps: Cells, has_corrected_text: Cells) -> Cells:
    """A let-in clip is still rejected if it has no text. Its stamp changes when it gets one, which ends that too."""
    with_text = pc.if_else(has_corrected_text, ":text", "")
    return pc.binary_join_element_wise(audio_stamps, with_text, _MARK, "")


def is_let_in(audio_stamp: str) -> bool:
    return audio_stamp.endswith(_MARK)


def are_let_in(audio_stamps: Cells) -> np.ndarray:
    return pc.ends_with(audio_stamps, _MARK).fill_null(False).to_numpy(zero_copy_only=False)
