"""Writes pictures/: one small picture in the forms that people have. Run it from this folder, with Pillow."""

import struct
import zlib
from pathlib import Path

from PIL import Image

out = Path("pictures")
out.mkdir(exist_ok=True)

# 16 wide and 24 high, in blocks of 8 x 8 that JPEG keeps almost exactly.
blocks = Image.new("RGB", (2, 3))
blocks.putdata([(200, 30, 30), (30, 200, 30), (30, 30, 200), (255, 255, 255), (0, 0, 0), (120, 130, 140)])
colour = blocks.resize((16, 24), Image.NEAREST)
grey = colour.convert("L")
jpeg = {"quality": 100, "subsampling": 0, "optimize": True}

colour.save(out / "colour.png")
colour.quantize(6).save(out / "palette.png")
grey.save(out / "grey.png")
grey.convert("LA").save(out / "grey_alpha.png")
grey.save(out / "grey.jpg", quality=100, optimize=True)
colour.save(out / "progressive.jpg", progressive=True, **jpeg)
colour.convert("CMYK").save(out / "cmyk.jpg", **jpeg)
colour.resize((7, 10), Image.BILINEAR).save(out / "shrunk.png")
colour.resize((21, 29), Image.BILINEAR).save(out / "stretched.png")

transparent = colour.convert("RGBA")
transparent.paste((9, 9, 9, 0), (8, 8, 16, 16))  # the white block
transparent.save(out / "transparent.png")


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def write_png(name, width, height, depth, rows):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0))
    (out / name).write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b""))


deep = bytes(half for value in colour.tobytes() for half in (value, value))
write_png("16_bit.png", 16, 24, 16, b"".join(b"\0" + deep[row * 96 : row * 96 + 96] for row in range(24)))
write_png("huge.png", 900000, 900000, 8, b"\0")

# What a camera stores for each EXIF orientation.
turns = [Image.FLIP_LEFT_RIGHT, Image.ROTATE_180, Image.FLIP_TOP_BOTTOM, Image.TRANSPOSE, Image.ROTATE_90,
         Image.TRANSVERSE, Image.ROTATE_270]
for orientation, turn in enumerate(turns, 2):
    exif = Image.Exif()
    exif[0x0112] = orientation
    colour.transpose(turn).save(out / f"turned_{orientation}.jpg", exif=exif, **jpeg)
    if orientation == 6:
        colour.transpose(turn).save(out / "turned_6.png", exif=exif)
