"""dgcloud's peak memory while it sends a small and a large ONNX model beside the APK, to stand-in farms on loopback.

    python benchmarks/large_model.py --gb 3 --execute firebase

It needs Linux, and free disk space of five times the model's size.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.phone.libraries import runtime_tables
from tests.support.phone.robolectric import RealPhone
from tests.support.rehearsal.clouds import CLOUDS

ROW_FLOATS = 250
ROWS_A_CHUNK = 10_000  # 10 MB.
VARIABLES = {
    "DGCLOUD_MAX_APK_MIB": "0",  # So that the small model takes the same route.
    "AWS_EC2_METADATA_DISABLED": "true",
    "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",  # A throwaway key signs, and not the user's.
}
# The peak of dgcloud's own process, which a parent's `wait` would merge with its children's.
MEASURED = """
import atexit, re, sys
from dgcloud.cli.main import main
peak = lambda: re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
atexit.register(lambda: open("peak-kib", "w").write(peak()))
main()
"""


def write_model(folder, size_bytes):
    """A table of embeddings in external data. The input asks for its last row, so that a cut-off file would show."""
    chunks = max(1, size_bytes // (4 * ROW_FLOATS * ROWS_A_CHUNK))
    chunk = np.random.default_rng(0).standard_normal((ROWS_A_CHUNK, ROW_FLOATS), dtype=np.float32)
    with (folder / "weights.bin").open("wb") as file:
        for number in range(chunks):
            (chunk + number).tofile(file)
    rows = chunks * ROWS_A_CHUNK
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[rows, ROW_FLOATS])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="weights.bin")
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, [1])
    row = helper.make_tensor_value_info("row", TensorProto.FLOAT, [1, ROW_FLOATS])
    graph = helper.make_graph([helper.make_node("Gather", ["table", "ids"], ["row"])], "table", [ids], [row], [table])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, folder / "model.onnx")
    return f'[[models]]\nfile = "model.onnx"\ninputs.ids.constant = {rows - 1}\n'


def peak_mib(folder, entry, farm_name, execute):
    with CLOUDS[farm_name](RealPhone() if execute else None, polls=0, abi="x86_64") as farm:
        (folder / "dgcloud.toml").write_text(f"{entry}\n{farm.config_toml(1)}\n{runtime_tables()}")
        command = [sys.executable, "-c", MEASURED, "submit", "--devices", "pixel-set", "--json"]
        if not execute:
            command.append("--detach")
        environ = os.environ | farm.environ | VARIABLES
        done = subprocess.run(command, cwd=folder, env=environ, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr + done.stdout)
    if execute:
        (result,) = json.loads(done.stdout)["results"]
        print(f"  executed: {result['status']}, largest error {result['accuracy']['max_abs_error']}")
    return int((folder / "peak-kib").read_text()) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gb", type=float, default=3)
    parser.add_argument("--farms", nargs="+", default=["firebase", "aws"])
    parser.add_argument("--execute", metavar="FARM", help="there, also run the large model through the real APK")
    options = parser.parse_args()
    for farm_name in options.farms:
        peaks = []
        for size_bytes, execute in ((10**7, False), (int(options.gb * 1e9), farm_name == options.execute)):
            with tempfile.TemporaryDirectory() as name:
                peaks.append(peak_mib(Path(name), write_model(Path(name), size_bytes), farm_name, execute))
        small, large = peaks
        print(f"{farm_name}: {small:.0f} MiB for 10 MB, {large:.0f} MiB for {options.gb:g} GB: {large / small:.2f}")


if __name__ == "__main__":
    main()
