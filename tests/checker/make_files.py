"""Writes the files that `oprun scan` is tested on, and what PyTorch and NumPy find in them.

Also writes the data of examples/faults/bad_data.graph. Needs torch, numpy and safetensors.
"""

import gzip
import json
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

HERE = Path(__file__).resolve().parent
FILES = HERE / "files"
BYTE_FLOATS = ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu"]
INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def census(values: np.ndarray, least_normal: float | None) -> dict:
    bad = np.argwhere(~np.isfinite(values))
    if np.iscomplexobj(values):
        values = np.stack([values.real, values.imag])
    finite = values[np.isfinite(values)].astype(np.float64)
    size = np.abs(finite)
    with np.errstate(over="ignore"):
        beyond = np.isinf(finite.astype(np.float16))
    counts = {
        "nan": np.isnan(values),
        "inf": np.isposinf(values),
        "negative_inf": np.isneginf(values),
        "zero": size == 0,
        "subnormal": (size > 0) & (size < (least_normal or 0)),
        "beyond_f16": beyond & (least_normal is not None),
    }
    about = {"counts": {name: int(marks.sum()) for name, marks in counts.items()}}
    if finite.size:
        mean = finite.astype(np.longdouble).mean()
        about |= {"min": finite.min(), "max": finite.max(), "mean": float(mean)}
    if len(bad):
        about["index"] = bad[0].tolist()
    return about


def edge_values(dtype: torch.dtype) -> torch.Tensor:
    limits = torch.finfo(dtype)
    finite = [1.5, -0.0, limits.max, limits.max, limits.tiny, limits.tiny / 4, -3, 65519, -65520]
    return torch.tensor([*finite, -np.inf, np.nan, np.inf], dtype=dtype).reshape(3, 4)


def make_tensors() -> dict[str, torch.Tensor]:
    tensors = {}
    for name in BYTE_FLOATS:
        patterns = torch.arange(256, dtype=torch.uint8).view(getattr(torch, "float8_" + name))
        tensors[name] = patterns.reshape(16, 16)
        tensors[name + ".low"] = patterns[:20].clone()
    for name in ["float16", "bfloat16", "float32", "float64"]:
        tensors[name] = edge_values(getattr(torch, name))
    for name in INTEGERS:
        limits = np.iinfo(name)
        tensors[name] = torch.from_numpy(np.array([7, limits.min, 0, limits.max], dtype=name))
    return tensors | {
        "bool": torch.tensor([True, False, True]),
        "complex": torch.tensor([1 + 2j, 3j, complex(4, np.nan)], dtype=torch.complex64),
        "scalar": torch.tensor(np.nan),
        "empty": torch.zeros(3, 0),
        "ten axes": torch.tensor([0, np.inf]).reshape([1, 2] + [1] * 8),
    }


def expect(tensor: torch.Tensor) -> dict:
    wide = tensor.to(torch.complex128 if tensor.is_complex() else torch.float64).numpy()
    inexact = tensor.is_floating_point() or tensor.is_complex()
    about = census(wide, torch.finfo(tensor.dtype).tiny if inexact else None)
    return about | {"shape": list(tensor.shape)}


def main() -> None:
    tensors = make_tensors()
    save_file(tensors, FILES / "types.safetensors", metadata={"format": "pt"})
    expected = {"types.safetensors": {name: expect(tensor) for name, tensor in tensors.items()}}

    cube = np.arange(24.0).reshape(2, 3, 4)
    cube[1, 0, 0], cube[0, 2, 3] = np.nan, -np.inf
    long = np.zeros((3, 20000), np.float32)
    long[1, 7], long[2, 19999] = 5, np.nan
    arrays = {
        "fortran_big.npy": np.asfortranarray(cube.astype(">f4")),
        "half.npy": cube.astype("<f2"),
        "short_big.npy": np.array([-300, 2, 0], ">i2"),
        "long.npy.gz": long,
    }
    for name, array in arrays.items():
        path = FILES / name
        with gzip.GzipFile(path, "wb", mtime=0) if ".gz" in name else path.open("wb") as file:
            np.save(file, array)
        tiny = np.finfo(array.dtype).tiny if array.dtype.kind == "f" else None
        expected[name] = {name: census(array, tiny) | {"shape": list(array.shape)}}
    (FILES / "expected.json").write_text(json.dumps(expected) + "\n")

    data = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)
    data[137, 2] = np.nan
    np.save(HERE.parents[1] / "examples" / "faults" / "bad_data.npy", data)


if __name__ == "__main__":
    main()
