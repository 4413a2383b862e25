import pytest
import torch
import torch.nn.functional as F

from ttsray.nets import layers


@pytest.mark.parametrize("onednn", [False, True][: 1 + torch.backends.mkldnn.is_available()])
@pytest.mark.parametrize("kind", [layers.Linear, layers.PackedLinear])
def test_either_library_gives_the_layers_values(monkeypatch, kind, onednn):
    """The processor decides which library a run uses, so the parity tests see only one."""
    monkeypatch.setattr(layers, "has_onednn", lambda *_: onednn)
    torch.manual_seed(0)
    rows, weight, bias = torch.randn(38, 8), torch.randn(6, 8), torch.randn(6)
    layer = kind(weight, bias, torch.device("cpu"))
    expected = rows.double() @ weight.double().T + bias
    torch.testing.assert_close(layer(rows), expected.float())
    torch.testing.assert_close(layer(rows, gelu=True), F.gelu(expected).float())

    by_column, total = kind(weight.T.contiguous().T, None, torch.device("cpu")), torch.ones(38, 6)
    by_column.add_to(total[::2], rows[1::2])
    torch.testing.assert_close(total[::2], (1 + expected[1::2] - bias).float())
