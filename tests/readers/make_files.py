"""Write the files under files/ with NumPy and gzip, so that the tests read bytes from outside."""

import gzip
import struct
from pathlib import Path

import numpy as np

FILES = Path(__file__).resolve().parent / "files"
FILES.mkdir(exist_ok=True)


def save(name, array, version=None):
    with (FILES / f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)


def sample(dtype):
    """Shape [2,3,4]; element i is i - 12, or i if unsigned. Integers end with their limits."""
    dtype = np.dtype(dtype)
    array = (np.arange(24) - (0 if dtype.kind == "u" else 12)).astype(dtype)
    if dtype.kind in "iu":
        array[-2:] = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    return array.reshape(2, 3, 4)


for code in "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8":
    save(code, sample("<" + code))
for code in "i2", "u4", "i8", "f2", "f4", "f8":
    save(f"{code}_big", sample(">" + code))
save("f4_fortran", np.asfortranarray(sample("<f4")))
save("i2_big_fortran", np.asfortranarray(sample(">i2")))
save("f4_version2", sample("<f4"), (2, 0))
save("f4_version3", sample("<f4"), (3, 0))
(FILES / "f4.npy.gz").write_bytes(gzip.compress((FILES / "f4.npy").read_bytes(), mtime=0))

save("bool", np.array([True, False, True]))
save("scalar", np.array(2.5))
save("empty", np.zeros((0, 3), np.float32))
save("rank8", np.zeros((1, 0, 10, 100, 1000, 10, 100, 1000), np.uint8))

save("u8_huge", np.array([1, 2**63], np.uint64))
save("object", np.array([[1], [2, 3]], object))
save("structured", np.zeros(2, [("x", "f4"), ("label", "i8")]))
save("complex", np.zeros(2, np.complex64))
save("strings", np.array(["cat", "dog"]))
save("rank9", np.zeros((1,) * 9, np.uint8))
np.savez(FILES / "archive.npz", x=np.zeros(2))

for code, number in ("u1", 8), ("i1", 9), ("i2", 11), ("i4", 12), ("f4", 13), ("f8", 14):
    header = struct.pack(">4B3I", 0, 0, number, 3, 2, 3, 4)
    (FILES / f"{code}.idx").write_bytes(header + sample(">" + code).tobytes())
(FILES / "u1.idx.gz").write_bytes(gzip.compress((FILES / "u1.idx").read_bytes(), mtime=0))
