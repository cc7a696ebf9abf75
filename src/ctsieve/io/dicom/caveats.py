"""What a series' headers say about why it cannot show every lesion."""

import re

from ctsieve.core.limits import Limit, LimitKind
from ctsieve.io.dicom.header import Header, decimals, has, text
from ctsieve.io.dicom.slices import first_frame_macro
from ctsieve.io.dicom.stack import Stack
from ctsieve.io.hounsfield import PROJECTION

# MAX_IP and MIN_IP are the standard's terms. Makers write the others, also within longer values.
PROJECTED = re.compile(r"(?<![A-Z])(T?MIP|M(IN|AX)[ _-]?IP|VRT|VOLUME_RENDER)(?![A-Z])")
SLAB_FROM_MM = 7.0  # a 6 mm nodule can hide in a slab or a gap this wide


def is_projection(header: Header) -> bool:
    """An original series can be described as "thins for MIP", so words count only if derived."""
    kind = text(header.dataset, "ImageType").upper()
    said = [kind, text(header.dataset, "VolumeBasedCalculationTechnique")]
    if kind.startswith("DERIVED") and has(header.dataset, "SeriesDescription"):
        said.append(header.words("SeriesDescription").upper())
    return any(map(PROJECTED.search, said))


def caveats(stack: Stack, *, trust_header: bool) -> tuple[Limit, ...]:
    """A gap that was filled is a fact. The rest are the header's words, which can be overruled."""
    found = []
    if (gap_mm := stack.widest_gap_mm) >= SLAB_FROM_MM:
        found.append(
            LimitKind.GAP.saying(
                f"A gap of {gap_mm:.0f} mm between slices was interpolated, and not searched."
            )
        )
    if trust_header:
        return tuple(found)
    header = stack.slices[len(stack.slices) // 2][0].header
    measures = first_frame_macro(header, "PixelMeasuresSequence")
    (thickness_mm,) = decimals(measures, "SliceThickness", 1) or (0,)
    if is_projection(header):
        found.append(PROJECTION)
    elif thickness_mm >= SLAB_FROM_MM:
        found.append(
            LimitKind.SLABS.saying(
                f"Each image is a slab {thickness_mm:g} mm thick, which blurs small lesions away. "
                "Give the thin slices."
            )
        )
    return tuple(found)
