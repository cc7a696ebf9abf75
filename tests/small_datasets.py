"""Tiny scans and data set folders for the tests of tables, layouts and checks."""

import zipfile

import numpy as np
import SimpleITK as sitk

ORIGIN, SPACING, SIZE = (-30.0, -30.0, 100.0), (1.5, 1.5, 2.0), (41, 41, 20)
NODULE = (12.0, 9.0, 120.0)
HEADER = "seriesuid,coordX,coordY,coordZ,diameter_mm"


def ball(centre, diameter_mm):
    """The voxels inside a ball, in (z, y, x) order."""
    index = np.moveaxis(np.indices(SIZE[::-1])[::-1], 0, -1)
    return np.linalg.norm(index * SPACING + ORIGIN - centre, axis=-1) < diameter_mm / 2


def lung(*centres, level=0):
    """Lung with a strip of chest wall and a 10 mm nodule at each centre."""
    hu = np.full(SIZE[::-1], -880 + level, np.int16)
    hu[:, :4] = 30
    for centre in centres:
        hu[ball(centre, 10)] = 20
    return hu


def save_volume(voxels, path, origin=ORIGIN):
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(SPACING)
    image.SetOrigin(origin)
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, str(path))
    return path


def save_text(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def save_workbook(path, **sheets):
    """A minimal .xlsx from rows, or from a sheet's XML. A sheet named `_x` is hidden."""

    def cell(value, place):
        if not isinstance(value, str):
            return f'<c r="{place}"><v>{value!r}</v></c>'
        if value.startswith("#"):
            return f'<c r="{place}" t="e"><v>{value}</v></c>'
        return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'

    def body(rows):
        cells = (
            [cell(v, f"{chr(65 + c)}{n}") for c, v in enumerate(row)]
            for n, row in enumerate(rows, 1)
        )
        return "".join(f"<row>{''.join(row)}</row>" for row in cells)

    schemas = "http://schemas.openxmlformats.org"
    main = f'xmlns="{schemas}/spreadsheetml/2006/main"'
    kinds = f"{schemas}/officeDocument/2006/relationships"
    links = f'<Relationships xmlns="{schemas}/package/2006/relationships">{{}}</Relationships>'
    listed = linked = ""
    with zipfile.ZipFile(path, "w") as book:
        for n, (name, rows) in enumerate(sheets.items(), 1):
            state = "hidden" if name.startswith("_") else "visible"
            listed += f'<sheet name="{name}" sheetId="{n}" state="{state}" r:id="r{n}"/>'
            linked += (
                f'<Relationship Id="r{n}" Type="{kinds}/worksheet" Target="worksheets/{n}.xml"/>'
            )
            data = rows if isinstance(rows, str) else body(rows)
            book.writestr(
                f"xl/worksheets/{n}.xml",
                f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>",
            )
        book.writestr(
            "xl/workbook.xml",
            f'<workbook {main} xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>',
        )
        book.writestr("xl/_rels/workbook.xml.rels", links.format(linked))
        root = f'<Relationship Id="r" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", links.format(root))
    return path


def two_cubes(folder):
    """Cubes of one scan, whose nodules each lie in both. Cube b has no air, and no mask."""
    other = (-6.0, 9.0, 120.0)
    save_volume(lung(NODULE, other), folder / "a.nii")
    save_volume(lung(NODULE, other).clip(-90), folder / "b.nii")
    save_volume(ball(NODULE, 10) * 0.6 + ball(NODULE, 7) * 0.4, folder / "a_mask.nii")
    save_text(
        folder / "cubes.csv",
        "cube,seriesuid,patient_id,coordX,coordY,coordZ,diameter_mm,image,mask",
        "a,whole,P1,12,9,120,10,a.nii,a_mask.nii",
        "b,whole,P1,-6,9,120,10,b.nii,",
    )
    rows = [f"{cube},{x},9,120,10" for cube in "ab" for x in (-6, 12)]
    save_text(folder / "annotations.csv", HEADER, *rows, "a,33,0,120,10")
    return folder


def two_scans(folder, columns="", a="", b="", lesions=("a,12,9,120,10",)):
    """Scan a with a nodule and healthy scan b. `columns`, `a` and `b` extend scans.csv."""
    save_volume(lung(NODULE), folder / "a.nii")
    save_volume(lung(level=1), folder / "images" / "b.nii")
    rows = f"a,P1,a.nii{a}", f"b,P2,images\\b.nii{b}"
    save_text(folder / "scans.csv", f"seriesuid,patient_id,path{columns}", *rows)
    save_text(folder / "annotations.csv", HEADER, *lesions)
    return folder
