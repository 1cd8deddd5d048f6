"""Python's safetensors must open what oprun writes. Usage: test_safetensors.py BUILD/oprun"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file

GRAPH = Path(__file__).resolve().parents[2] / "graphs" / "multitask.graph"


def oprun(*arguments):
    done = subprocess.run([sys.argv[1], *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def metadata(path):
    with safe_open(path, framework="np") as file:
        return {key: json.loads(value) for key, value in file.metadata().items()}


def check_graph(path):
    about = metadata(path)
    assert about["oprun.version"] == 1
    assert {"conv", "bn", "fc", "xent"} <= {node["op"] for node in about["oprun.graph"]["nodes"]}
    variables = {variable["name"] for variable in about["oprun.graph"]["variables"]}
    assert set(load_file(path)) <= variables


def check_checkpoint(path, steps):
    about = metadata(path)
    tensors = load_file(path)
    assert about["oprun.progress"]["step"] == steps
    weights = [entry for entry in about["oprun.graph"]["variables"] if entry["kind"] == "weight"]
    assert [64, 32, 3, 3] in [weight["shape"] for weight in weights]
    for weight in weights:
        for tensor in tensors[weight["name"]], tensors["sgd/momentum/" + weight["name"]]:
            assert tensor.dtype == np.float32
            assert list(tensor.shape) == weight["shape"]
            assert np.isfinite(tensor).all() and tensor.any()


with tempfile.TemporaryDirectory() as folder:
    oprun("build", GRAPH, "-o", f"{folder}/graph.bin")
    check_graph(f"{folder}/graph.bin")
    oprun(f"{folder}/graph.bin", "--steps", "2", "--out", f"{folder}/run")
    check_checkpoint(f"{folder}/run/checkpoint.bin", steps=2)
