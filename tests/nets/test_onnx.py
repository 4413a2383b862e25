import os
import subprocess
import sys

# It ends before onnxruntime starts, so that nothing is sent even if the switch is missing.
AT_IMPORT = """
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        sys.exit(f"telemetry off: {os.environ.get('ORT_DISABLE_TELEMETRY')}")
sys.addaudithook(stop)
import ttsray.nets.onnx
"""


def test_onnxruntime_starts_with_its_telemetry_off():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    result = subprocess.run([sys.executable, "-c", AT_IMPORT], env=environment, capture_output=True, text=True)
    assert result.stderr == "telemetry off: 1\n"
