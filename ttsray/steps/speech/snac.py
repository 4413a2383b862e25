"""The codes of SNAC at 24 kHz, seven to a frame, in the order in which Orpheus reads them."""

import math
import warnings
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, model_validator

from ttsray.core.columns import Column
from ttsray.core.errors import Rejection, UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.core.packages import require
from ttsray.nets.shapes import SNAC_FRAME, Shapes
from ttsray.steps.checkpoints import Checkpoint, find_saved_model, read_config
from ttsray.steps.speech.codec import CODES, RATE, Codec, Decode, remembered
from ttsray.steps.step import Batch, Files, Run

if TYPE_CHECKING:
    from ttsray.nets.snac import SnacNet

ENTRIES = 4096

_LONGEST_S = 120  # a clip goes through whole, and its memory grows with it
_WANTED = "SNAC's 24 kHz model"


class _SnacConfig(BaseModel):
    """The other settings go to the package as they are."""

    model_config = ConfigDict(extra="allow")

    sampling_rate: Literal[24_000]
    encoder_rates: list[PositiveInt]
    vq_strides: tuple[Literal[4], Literal[2], Literal[1]]
    attn_window_size: None
    codebook_size: Literal[4096] = 4096
    codebook_dim: PositiveInt = 8

    @model_validator(mode="after")
    def _check_frame(self) -> Self:
        frame = self.vq_strides[0] * math.prod(self.encoder_rates)
        if frame != SNAC_FRAME:
            raise ValueError(f"its frames are {frame} samples long, instead of {SNAC_FRAME}")
        return self


class Snac(Codec):
    kind: str = "snac"
    model: str = "hubertsiuzdak/snac_24khz"

    memory_bytes = 900 << 20

    @property
    def title(self) -> str:
        return "SNAC"

    def outputs(self) -> list[Column]:
        rate = RATE / SNAC_FRAME
        return [Column(CODES, "int16", (7, None), vocab_size=ENTRIES, pad_id=0, frames_per_s=rate, is_length=True)]

    def find_files(self, finder: ModelFinder) -> Files:
        _require_package()
        files = find_saved_model(self.model, finder, _SnacConfig, _WANTED)
        shape = ENTRIES, read_config(_SnacConfig, files["config"], _WANTED).codebook_dim
        codebooks: Shapes = {f"quantizer.quantizers.{level}.codebook.weight": shape for level in range(3)}
        Checkpoint(files["weights"]).locate(codebooks, lambda name: [name], _WANTED)
        return remembered(files)

    def load(self, files: Files, device: str) -> Run:
        net, most = _load(remembered(files), device), _LONGEST_S * RATE
        too_long = Rejection("too_long", f"SNAC is given at most {_LONGEST_S} s")

        def run(batch: Batch) -> Batch:
            codes = iter(net.encode([wave for wave in batch["audio"] if len(wave) <= most]))
            return {CODES: [next(codes) if len(wave) <= most else too_long for wave in batch["audio"]]}

        return run

    def check_decoder(self, files: Files) -> None:
        _require_package()

    def load_decoder(self, files: Files) -> Decode:
        return _load(files, "cpu").decode


def _require_package() -> None:
    for package in ("snac", "einops"):
        require(package, "SNAC, the codec of Orpheus,", "snac")


def _load(files: Files, device: str) -> "SnacNet":
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.script")  # the package's own use, which no user can mend
        from snac import SNAC

    from ttsray.nets.device import Device
    from ttsray.nets.layers import read_weights
    from ttsray.nets.snac import SnacNet

    try:
        model = SNAC(**read_config(_SnacConfig, files["config"], _WANTED).model_dump())
        model.load_state_dict(read_weights(files["weights"].path()))
    except (TypeError, RuntimeError) as error:
        problem = " ".join(str(error).split())[:300]
        raise UsageError(f"The snac package cannot load {files['weights'].reference} ({problem}).") from error
    return SnacNet(model, Device(device))
