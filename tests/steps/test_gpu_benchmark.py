import subprocess
import sys
from pathlib import Path

ABSENT = ["ray", "pyarrow", "pydantic", "pandas", "scipy", "soundfile", "transformers", "huggingface_hub", "yaml"]


def test_it_runs_with_torch_numpy_and_safetensors_alone():
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({ABSENT}));"
        "runpy.run_module('benchmarks.gpu_encoders', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, "--device", "cpu", "--small", "--clips", "2"]
    output = subprocess.run(
        command, cwd=Path(__file__).parents[2], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    rows = {cells[1].strip(): cells for cells in (line.split("|") for line in output.splitlines()[4:])}
    assert list(rows) == ["fp32", "tf32", "bf16"]
    assert rows["fp32"][5].strip().startswith("0.00%")
    assert not rows["bf16"][5].strip().startswith("0.00%")
