import argparse

import pytest
import torch
from safetensors.torch import save_file

from ttsray.core.errors import UsageError
from ttsray.core.model_files import ModelFinder
from ttsray.nets.layers import read_weights
from ttsray.steps.checkpoints import Checkpoint

WRITERS = {
    "w.safetensors": save_file,
    "W.SAFETENSORS": save_file,
    "w.pt": torch.save,
    "old.bin": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
}


def shapes(path):
    return Checkpoint(ModelFinder().file(str(path))).shapes


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_read(tmp_path, name):
    state = torch.nn.Linear(3, 5).half().state_dict()
    WRITERS[name](state, tmp_path / name)
    assert shapes(tmp_path / name) == {"weight": (5, 3), "bias": (5,)}
    torch.testing.assert_close(read_weights(tmp_path / name, {"w": "weight"}), {"w": state["weight"].float()})


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("damage", ["empty", "start", "half", "pointer", "page"])
def test_a_broken_download_is_refused(tmp_path, name, damage):
    WRITERS[name](torch.nn.Linear(100, 100).state_dict(), tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    broken = {"empty": b"", "start": whole[:60], "half": whole[: len(whole) // 2]}
    broken |= {"pointer": b"version https://git-lfs.github.com/spec/v1\n", "page": b"<!DOCTYPE html>\n<html>"}
    (tmp_path / name).write_bytes(broken[damage])
    with pytest.raises(UsageError, match="not a readable weights file"):
        shapes(tmp_path / name)


def test_a_file_with_other_objects_is_refused(tmp_path):
    torch.save({"args": argparse.Namespace(), "model": {}}, tmp_path / "fairseq.pt")
    with pytest.raises(UsageError, match=r"holds the object argparse\.Namespace"):
        shapes(tmp_path / "fairseq.pt")
