"""Writes files/: small images of every kind, and what Pillow makes of them.

Needs Pillow and NumPy. The files are committed, so the tests need neither.
"""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

FOLDER = Path(__file__).parent / "files"
RANDOM = np.random.default_rng(0)
ORIENTATION = 0x0112
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]


def scene(width, height, channels=3, patches=(5, 7)):
    coarse = RANDOM.integers(0, 256, (*patches, channels), dtype=np.uint8)
    planes = [Image.fromarray(coarse[..., c]).resize((width, height)) for c in range(channels)]
    return Image.merge({3: "RGB", 4: "RGBA"}[channels], planes)


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def exif(orientation, endian):
    tags = Image.Exif()
    tags.endian = endian
    tags[0x010F] = "maker"
    tags[ORIENTATION] = orientation
    return tags.tobytes()


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_png(samples, colour_type, interlaced=False, size=None):
    """The kinds that Pillow reads but cannot write."""
    size = size or samples.shape[1::-1]
    header = struct.pack(">IIBBBBB", *size, 8 * samples.itemsize, colour_type, 0, 0, interlaced)
    passes = (
        [samples[y::down, x::across] for x, y, across, down in ADAM7] if interlaced else [samples]
    )
    rows = b"".join(b"\0" + row.tobytes() for part in passes for row in part)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def kinds():
    """All are 21 x 13 when upright."""
    rgb, rgba = scene(21, 13), scene(21, 13, 4)
    cmyk = encoded(Image.merge("CMYK", rgba.split()), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    yield "rgb.jpg", encoded(rgb, "JPEG")
    yield "progressive.jpg", encoded(rgb, "JPEG", progressive=True, subsampling=0)
    yield "grey.jpg", encoded(rgb.convert("L"), "JPEG")
    yield "cmyk.jpg", cmyk
    yield "ycck.jpg", cmyk[:transform] + b"\2" + cmyk[transform + 1 :]
    yield "png_named.jpg", encoded(rgb, "PNG")
    yield "alpha.png", encoded(rgba, "PNG")
    yield "grey_alpha.png", encoded(rgba.convert("LA"), "PNG")
    yield "bilevel.png", encoded(rgb.convert("1"), "PNG")
    yield "palette.png", encoded(rgb.quantize(16), "PNG", bits=4, transparency=3)
    yield "interlaced.png", raw_png(np.array(rgb), 2, interlaced=True)
    yield "rgb16.png", raw_png((np.array(rgb, np.uint16) * 257).astype(">u2"), 2)
    yield "grey16.png", raw_png((np.array(rgb, np.uint16)[..., 0] * 257).astype(">u2"), 0)
    yield "turned.png", encoded(scene(13, 21), "PNG", exif=exif(6, ">"))
    for turn in range(1, 9):
        stored = scene(21, 13) if turn < 5 else scene(13, 21)
        tags = exif(turn, "<>"[turn % 2])
        yield f"turn{turn}.jpg", encoded(stored, "JPEG", exif=tags, optimize=True)


def upright(name):
    image = ImageOps.exif_transpose(Image.open(FOLDER / name))
    if image.mode == "I;16":  # which convert() would clip, not scale
        image = Image.fromarray((np.array(image) >> 8).astype(np.uint8))
    return image.convert("RGBA").convert("RGB")


def centre_crop(image, resize, width, height):
    """torchvision's Resize and CenterCrop."""
    size = [int(resize * side / min(image.size)) for side in image.size]
    left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)
    return image.resize(size, Image.BILINEAR).crop((left, top, left + width, top + height))


def expect(name, images):
    np.save(
        FOLDER / name,
        np.stack([np.atleast_3d(image).transpose(2, 0, 1) for image in images]).copy(),
    )


def main():
    FOLDER.mkdir(exist_ok=True)
    files = dict(kinds())
    (FOLDER / "kinds.txt").write_text("".join(f"{name}\n" for name in files))
    names = list(files)
    large = scene(403, 301, patches=(20, 30))
    files["large.jpg"] = encoded(large, "JPEG", exif=exif(7, "<"), quality=60, optimize=True)
    files["bomb.png"] = raw_png(np.zeros((1, 1), np.uint8), 0, size=(2**31 - 1, 2**31 - 1))
    for name, data in files.items():
        (FOLDER / name).write_bytes(data)
    (FOLDER / "large.txt").write_text("large.jpg\n")

    images = [upright(name) for name in names]
    expect("whole.npy", images)
    expect("grey.npy", [image.convert("L") for image in images])
    expect("cropped.npy", [centre_crop(image, 9, 7, 6) for image in images])
    expect("stretched.npy", [image.resize((4, 17), Image.BILINEAR) for image in images])
    for side in [11, 33, 70]:  # decoded at 1/8, 1/4 and 1/2
        expect(f"large{side}.npy", [centre_crop(upright("large.jpg"), side, side, side)])


if __name__ == "__main__":
    main()
