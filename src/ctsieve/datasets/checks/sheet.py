"""A contact sheet of lesions. With the right frame, every ring holds one."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin, UnidentifiedImageError

from ctsieve.core.scan import Floats, Scan
from ctsieve.geometry.coordinates import corners_mm
from ctsieve.store.atomic import atomic_write

PANEL = 144  # pixels
TILES_PER_ROW = 3
MAX_TILES = 60

_CAPTION, _GAP = 34, 10
_RING, _TEXT, _ALARM = "#ffd21f", "#e8e8e8", "#ff6b6b"
_SOFTWARE = "ctsieve check"
_LUNG_HU, _SOFT_TISSUE_HU, _BONE_HU = (-1000, 400), (-160, 240), (-250, 1250)
# Right and down on the page, in LPS: the radiological convention.
_AXIAL, _CORONAL = ((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, -1))
_HEADING = (
    "Each ring should hold a lesion. Panels: the whole axial slice, then axial and coronal "
    "close-ups. R is the patient's right."
)


def lesion_tile(scan: Scan, centre_mm: Floats, diameter_mm: float) -> Image.Image:
    """A lesion in its axial slice and in two close-ups, with a caption. NaN is no diameter."""
    ring_mm = max(diameter_mm if diameter_mm > 0 else 10.0, 6.0) * 0.75
    corners = corners_mm(scan.affine, scan.hu.shape)
    middle_mm = np.append(corners.mean(axis=0)[:2], centre_mm[2])
    whole_mm, close_mm = float(np.ptp(corners, axis=0)[:2].max()), max(48.0, 3.6 * ring_mm)
    views = [(middle_mm, _AXIAL, whole_mm), *((centre_mm, a, close_mm) for a in (_AXIAL, _CORONAL))]
    planes = [_plane(scan, at, np.array(axes), width_mm) for at, axes, width_mm in views]
    low, high = _window(planes[1])
    tile = Image.new("RGB", (3 * PANEL + 4, PANEL + _CAPTION))
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(12)
    for n, (plane, (at, axes, width_mm)) in enumerate(zip(planes, views, strict=True)):
        grey = np.clip((plane - low) / (high - low) * 255, 0, 255).astype(np.uint8)
        panel = Image.fromarray(grey).convert("RGB")
        x, y = np.array(axes) @ (centre_mm - at) / width_mm * PANEL + (PANEL - 1) / 2
        radius = max(5.0, ring_mm / width_mm * PANEL)
        box = (x - radius, y - radius, x + radius, y + radius)
        ImageDraw.Draw(panel).ellipse(box, outline=_RING)
        tile.paste(panel, (n * (PANEL + 2), 0))
    draw.text((3, 2), "R", _RING, font)
    draw.text((PANEL - 10, 2), "L", _RING, font)
    inside = bool(scan.contains(centre_mm))
    size = f"{diameter_mm:.1f} mm" if diameter_mm > 0 else "size unknown"
    density = f"{round(float(scan.sample(centre_mm)))} HU" if inside else "OUTSIDE THE SCAN"
    place = ", ".join(f"{value:.1f}" for value in centre_mm)
    draw.text((0, PANEL + 2), scan.id if len(scan.id) <= 56 else f"...{scan.id[-53:]}", _TEXT, font)
    draw.text((0, PANEL + 17), f"({place})   {size}   {density}", _TEXT if inside else _ALARM, font)
    return tile


def write_sheet(tiles: Sequence[Image.Image], folder: Path, name: str) -> Path:
    """Write `<name>-lesions.png`. It replaces an earlier sheet, and no other file of that name."""
    width, height = tiles[0].width + _GAP, tiles[0].height + _GAP
    rows = -(-len(tiles) // TILES_PER_ROW)
    sheet = Image.new("RGB", (TILES_PER_ROW * width + _GAP, rows * height + _CAPTION))
    ImageDraw.Draw(sheet).text((_GAP, _GAP), _HEADING, _TEXT, ImageFont.load_default(14))
    for n, tile in enumerate(tiles):
        row, column = divmod(n, TILES_PER_ROW)
        sheet.paste(tile, (_GAP + column * width, _CAPTION + row * height))
    names = (f"{name}-lesions{f'-{n}' if n > 1 else ''}.png" for n in count(1))
    path = next(folder / free for free in names if _is_ours_or_free(folder / free))
    notes = PngImagePlugin.PngInfo()
    notes.add_text("Software", _SOFTWARE)
    with atomic_write(path) as temporary:
        sheet.save(temporary, "PNG", pnginfo=notes, compress_level=1)
    return path


def _plane(scan: Scan, middle_mm: Floats, axes: Floats, width_mm: float) -> Floats:
    steps_mm = (np.arange(PANEL) - (PANEL - 1) / 2) * width_mm / PANEL
    return scan.sample(middle_mm + steps_mm[:, None] * axes[0] + steps_mm[:, None, None] * axes[1])


def _window(close_up: Floats) -> tuple[int, int]:
    """The window that suits the surroundings, as a data set does not name its kind of lesion."""
    middle = close_up[PANEL // 4 : -PANEL // 4, PANEL // 4 : -PANEL // 4]
    if np.percentile(close_up, 20) < -500 and np.percentile(middle, 10) < -500:
        return _LUNG_HU
    return _BONE_HU if np.median(middle) > 200 else _SOFT_TISSUE_HU


def _is_ours_or_free(path: Path) -> bool:
    try:
        with Image.open(path) as image:
            return image.info.get("Software") == _SOFTWARE
    except FileNotFoundError:
        return True
    except (UnidentifiedImageError, IsADirectoryError):
        return False
