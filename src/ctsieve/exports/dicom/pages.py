"""Pages of white text on black, which is how a radiologist's screen shows everything else."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

WIDTH, HEIGHT, MARGIN = 960, 900, 20
TOP, FOOTER_TOP = 80, HEIGHT - 110  # viewers write their own text into the corners
TITLE, BODY, SMALL = 28, 18, 14  # the letters' heights in pixels
LEADING = 1.4
WHITE, GREY, AMBER = "#ffffff", "#b4b4b4", "#ffc400"


@dataclass(frozen=True)
class PageLine:
    text: str
    size: int = BODY
    colour: str = WHITE

    @property
    def height(self) -> int:
        return round(LEADING * self.size)


def wrapped(text: str, size: int = BODY, colour: str = WHITE, indent: str = "") -> list[PageLine]:
    """As many lines as it takes. Those after the first begin with `indent`."""
    lines: list[str] = []
    for word in text.split():
        if lines and _font(size).getlength(f"{lines[-1]} {word}") <= WIDTH - 2 * MARGIN:
            lines[-1] += f" {word}"
        else:
            lines.append(indent * bool(lines) + word)
    return [PageLine(line, size, colour) for line in lines]


def blank_page(footer: Iterable[PageLine]) -> Image.Image:
    page = Image.new("RGB", (WIDTH, HEIGHT))
    ImageDraw.Draw(page).line((MARGIN, FOOTER_TOP, WIDTH - MARGIN, FOOTER_TOP), GREY)
    write(page, footer, FOOTER_TOP + 6)
    return page


def write(page: Image.Image, lines: Iterable[PageLine], top: int, left: int = MARGIN) -> None:
    pen = ImageDraw.Draw(page)
    for line in lines:
        pen.text((left, top), line.text, line.colour, _font(line.size))
        top += line.height


def paged(lines: Iterable[PageLine], top: int = TOP) -> list[list[PageLine]]:
    """The lines, parted where they would run into the footer."""
    pages: list[list[PageLine]] = [[]]
    for line in lines:
        if top + sum(each.height for each in (*pages[-1], line)) > FOOTER_TOP:
            pages.append([])
        pages[-1].append(line)
    return pages


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Pillow's own has no accents, which a reader's name may need."""
    from matplotlib import get_data_path

    path = Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
