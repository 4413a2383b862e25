import pytest


@pytest.fixture(params=["cpu-path", "gpu-path"])
def each_path(request, monkeypatch):
    """Run the test twice on the CPU: once with its own way of batching, and once with the GPU's."""
    from ttsray.nets.device import Device

    build = Device.__init__
    monkeypatch.setattr(Device, "__init__", lambda self, name: build(self, name, wide=request.param == "gpu-path"))
