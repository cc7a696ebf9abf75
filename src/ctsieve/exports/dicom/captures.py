"""Secondary captures, which any PACS can show: a summary, and a page for each finding.

They have no geometry, or a reader of scans would take them for slices. They name no patient in
their pixels, so that whatever anonymises their headers anonymises them.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw
from pydicom import uid
from pydicom.dataset import Dataset

from ctsieve.core.scan import Scan
from ctsieve.exports.dicom import pages
from ctsieve.exports.dicom.exam import Examined, ExamResults, FollowUp
from ctsieve.exports.dicom.items import item
from ctsieve.exports.dicom.pages import AMBER, GREY, MARGIN, SMALL, TITLE, WHITE, PageLine, wrapped
from ctsieve.exports.dicom.terms import category_words
from ctsieve.exports.drawing import RING_COLOUR, Plane, cut_section, draw_lesion, field_for
from ctsieve.exports.flagged import PRODUCT, FlaggedFinding
from ctsieve.io.dicom.header import text
from ctsieve.version import __version__

MOST_PICTURED = 100  # a page takes 2.6 MB
PICTURES_TOP, SLICE_PIXELS, TILE_PIXELS = pages.TOP + 44, 464, 218
CAPTION_HEIGHT = 22
PLANES = (Plane.AXIAL, Plane.CORONAL)
RGB_CAPTURE = {
    "SOPClassUID": uid.SecondaryCaptureImageStorage,
    "Modality": "OT",
    "ConversionType": "WSD",
    "ImageType": ["DERIVED", "SECONDARY"],
    "BurnedInAnnotation": "YES",
    "Laterality": "",
    "PatientOrientation": "",
    "SamplesPerPixel": 3,
    "PhotometricInterpretation": "RGB",
    "PlanarConfiguration": 0,
    "PixelRepresentation": 0,
    "BitsAllocated": 8,
    "BitsStored": 8,
    "HighBit": 7,
    "Rows": pages.HEIGHT,
    "Columns": pages.WIDTH,
}


def captures(exam: ExamResults) -> list[Dataset]:
    """The summary comes first, and then the findings from the largest down."""
    datasets = []
    for page, lines in _pages(exam):
        dataset = item(**RGB_CAPTURE, SeriesDescription=exam.description("pictures"))
        dataset.ImageComments = "\r\n".join(line.text for line in lines)
        dataset.add_new("PixelData", "OB", page.tobytes())
        datasets.append(dataset)
    return datasets


def _pages(exam: ExamResults) -> Iterator[tuple[Image.Image, list[PageLine]]]:
    footer = [
        PageLine(f"For research use only. {exam.notice}", SMALL, AMBER),
        PageLine(f"{PRODUCT} {__version__}, model {exam.origin.model}", SMALL, GREY),
    ]
    flagged = exam.scan.flagged if isinstance(exam.scan, Examined) else []
    flagged = sorted(flagged, key=lambda each: -each[0].measures.get("diameter_mm", 0))
    for lines in pages.paged(_summary(exam, flagged)):
        pages.write(page := pages.blank_page(footer), lines, pages.TOP)
        yield page, [*lines, *footer]
    if not (isinstance(exam.scan, Examined) and flagged and (scan := exam.scan.read())):
        return
    for finding, follow_up in flagged[:MOST_PICTURED]:
        title = PageLine(_title(finding, follow_up), TITLE)
        pages.write(page := pages.blank_page(footer), [title], pages.TOP)
        _draw(page, scan, finding, follow_up)
        top = PICTURES_TOP + SLICE_PIXELS + CAPTION_HEIGHT + 8
        lines, *more = pages.paged(_details(finding, follow_up), top)
        if more:
            lines[-1] = replace(lines[-1], text="... The structured report has the rest.")
        pages.write(page, lines, top)
        yield page, [title, *lines, *footer]


def _summary(
    exam: ExamResults, flagged: list[tuple[FlaggedFinding, FollowUp]]
) -> Iterator[PageLine]:
    headline = f"{len(flagged)} finding{'s' * (len(flagged) > 1)} flagged"
    if not flagged:
        headline = "Nothing flagged" if isinstance(exam.scan, Examined) else "Not examined"
    is_whole = isinstance(exam.scan, Examined) and not exam.limits and not exam.cautions
    limited = ", but the scan is limited" * bool(exam.limits)
    if exam.cautions:
        limited = " in this series, but see below"
    yield PageLine(headline + limited, TITLE, WHITE if is_whole else AMBER)
    if isinstance(exam.scan, Examined):
        number = text(exam.header.dataset, "SeriesNumber") or "without a number"
        yield PageLine(f"Series {number}, {len(exam.scan.series.frames)} slices", colour=GREY)
    yield PageLine("")
    if exam.reader_category:
        yield from wrapped(f"A reader's final category. {category_words(exam.reader_category)}")
    if exam.category:
        yield from wrapped(category_words(exam.category))
    for statement in exam.statements:
        is_warning = statement in (*exam.limits, *exam.cautions)
        yield from wrapped(statement, colour=AMBER if is_warning else WHITE)
    if len(flagged) > MOST_PICTURED:
        yield from wrapped(f"Only the {MOST_PICTURED} largest findings have a page of their own.")
    yield PageLine("")
    for finding, follow_up in flagged:
        category = follow_up.category.value if follow_up.category else ""
        parts = _title(finding, follow_up), _size(finding), follow_up.change, category
        yield from wrapped("; ".join(filter(None, parts)), indent=" " * 6)


def _title(finding: FlaggedFinding, follow_up: FollowUp) -> str:
    words = ", ".join(filter(None, (finding.density, finding.lobe or finding.side)))
    return ": ".join(filter(None, (follow_up.tracking.identifier, words)))


def _size(finding: FlaggedFinding) -> str:
    known = finding.measures
    forms = {
        "diameter_mm": "" if "mean_axis_mm" in known else "about {diameter_mm:.1f} mm",
        "mean_axis_mm": "mean diameter {mean_axis_mm:.1f} mm",
        "volume_mm3": "{volume_mm3:,.0f} mm³",
        "solid_mm": "solid part {solid_mm:.1f} mm" if finding.density == "part-solid" else "",
    }
    return ", ".join(form.format(**known) for name, form in forms.items() if form and name in known)


def _details(finding: FlaggedFinding, follow_up: FollowUp) -> Iterator[PageLine]:
    known, facts = finding.measures, []
    if {"long_axis_mm", "short_axis_mm"} <= known.keys():
        facts.append(f"axes {known['long_axis_mm']:.1f} x {known['short_axis_mm']:.1f} mm")
    if "mean_hu" in known:
        facts.append(f"{known['mean_hu']:.0f} HU")
    yield from wrapped(f"Size: {', '.join(filter(None, (_size(finding), *facts))) or 'unknown'}")
    if finding.size_note:
        yield from wrapped(f"The size is uncertain: {finding.size_note}", colour=AMBER)
    if follow_up.change:
        yield from wrapped(f"Change: {follow_up.change}")
    if follow_up.category:
        yield from wrapped(category_words(follow_up.category))
    yield from wrapped(" ".join(follow_up.remarks))
    chance = "" if math.isnan(finding.probability) else f"probability {finding.probability:.2f}"
    if said := ", ".join(filter(None, (chance, finding.review))):
        yield from wrapped(said[0].upper() + said[1:], colour=GREY)


def _draw(page: Image.Image, scan: Scan, finding: FlaggedFinding, follow_up: FollowUp) -> None:
    """The whole slice on the left. On the right are the lesion now, and below that before."""
    field_mm = field_for(finding.measures.get("diameter_mm", math.nan))
    page.paste(_whole_slice(scan, finding, field_mm), (MARGIN, PICTURES_TOP))
    number = float(scan.image_number_at(finding.centre_mm))
    image = "" if math.isnan(number) else f"Image {number:.0f}. "
    caption = PageLine(f"{image}The patient's right is on the left.", SMALL, GREY)
    pages.write(page, [caption], PICTURES_TOP + SLICE_PIXELS + 2)
    views = [(scan, finding.centre_mm, finding.outline, "This exam, axial and coronal")]
    if (earlier := follow_up.earlier) and (then := earlier.read()) is not None:
        views.append((then, earlier.centre_mm, earlier.outline, earlier.caption))
    left = MARGIN + SLICE_PIXELS + 16
    for row, (voxels, centre_mm, outline, words) in enumerate(views):
        top = PICTURES_TOP + row * (SLICE_PIXELS - TILE_PIXELS)
        tiles = draw_lesion(
            voxels, centre_mm, outline, field_mm=field_mm, planes=PLANES, pixels=TILE_PIXELS
        )
        page.paste(tiles, (left, top))
        pages.write(page, [PageLine(words, SMALL, GREY)], top + TILE_PIXELS + 2, left)


def _whole_slice(scan: Scan, finding: FlaggedFinding, field_mm: float) -> Image.Image:
    low, high = scan.bounds_mm
    middle_mm, width_mm = (low + high) / 2, float((high - low)[:2].max())
    middle_mm[2] = finding.centre_mm[2]
    section = cut_section(
        scan, middle_mm, None, Plane.AXIAL, field_mm=width_mm, pixels=SLICE_PIXELS
    )
    picture = replace(section, inside=np.zeros_like(section.inside)).image()
    centre = SLICE_PIXELS * (0.5 + (finding.centre_mm - middle_mm)[:2] / width_mm)
    reach = SLICE_PIXELS * field_mm / width_mm / 2
    corners = [*(centre - reach), *(centre + reach)]
    ImageDraw.Draw(picture).rectangle(corners, outline=RING_COLOUR, width=2)
    return picture
