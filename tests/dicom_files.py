"""Write a scan as DICOM, for tests and benchmarks."""

import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
from pydicom import dcmwrite, uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

ENCODERS = {
    uid.JPEG2000Lossless: lambda a: imagecodecs.jpeg2k_encode(a, codecformat="j2k"),
    uid.HTJ2KLossless: lambda a: imagecodecs.htj2k_encode(a, reversible=True),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEGLosslessSV1: lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
}


def make_uid(*words):
    return uid.generate_uid(entropy_srcs=[str(word) for word in words])


def item(**tags):
    return tagged([Dataset()], **tags)[0]


def tagged(datasets, **tags):
    """Set tags on every data set. None removes a tag."""
    for dataset in datasets:
        for keyword, value in tags.items():
            if value is None:
                dataset.pop(keyword, None)
            else:
                setattr(dataset, keyword, value)
    return datasets


def decimals(values):
    return [f"{value:.8f}" for value in values]


def _instance(scan, sop_class, number, hu):
    dataset = item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=sop_class,
        SOPInstanceUID=make_uid(scan.id, number),
        StudyInstanceUID=make_uid(scan.id, "study"),
        SeriesInstanceUID=make_uid(scan.id, "series"),
        FrameOfReferenceUID=make_uid(scan.id, "frame"),
        PatientName="Phantom^Test",
        PatientID="PHANTOM",
        PatientBirthDate="19500102",
        PatientSex="O",
        StudyID="1",
        StudyDate="20000101",
        StudyTime="120000",
        AccessionNumber="",
        ReferringPhysicianName="",
        Modality="CT",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        SeriesNumber=2,
        SeriesDescription=scan.description,
        InstanceNumber=number,
        Rows=hu.shape[-2],
        Columns=hu.shape[-1],
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=0,
    )
    dataset.add_new("PixelData", "OW", (hu.astype(np.int32) + 1024).astype("<u2").tobytes())
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _geometry(scan):
    spacing = scan.spacing_mm
    axes = scan.affine[:3, :3] / spacing
    measures = {"PixelSpacing": decimals(spacing[1:]), "SliceThickness": decimals(spacing)[0]}
    return {"ImageOrientationPatient": decimals([*axes[:, 2], *axes[:, 1]])}, measures


def _position(scan, k):
    return {"ImagePositionPatient": decimals(scan.to_mm((k, 0, 0)))}


RESCALE = {"RescaleSlope": 1, "RescaleIntercept": -1024, "RescaleType": "HU"}


def slices(scan, **tags):
    """One classic CT image for each index of the array's first axis. UIDs derive from `scan.id`.

    `Scan(hu, affine)`, unlike `Scan.from_array`, keeps any axis order, so it gives any orientation.
    """
    orientation, measures = _geometry(scan)
    for k, plane in enumerate(scan.hu):
        dataset = _instance(scan, uid.CTImageStorage, k + 1, plane)
        tagged([dataset], **orientation, **measures, **_position(scan, k), **RESCALE)
        yield tagged([dataset], **tags)[0]


def enhanced(scan, order=None, **tags):
    """One Enhanced CT data set, with the slices in `order`."""
    order = list(range(len(scan.hu)) if order is None else order)
    orientation, measures = _geometry(scan)
    dataset = _instance(scan, uid.EnhancedCTImageStorage, 1, scan.hu[order])
    dataset.NumberOfFrames = len(order)
    dataset.SharedFunctionalGroupsSequence = [
        item(
            PlaneOrientationSequence=[item(**orientation)],
            PixelMeasuresSequence=[item(**measures)],
            PixelValueTransformationSequence=[item(**RESCALE)],
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(**_position(scan, k))]) for k in order
    ]
    return tagged([dataset], **tags)[0]


def compress(image, syntax, spoil=bytes):
    planes = np.frombuffer(image.PixelData, "<u2").reshape(-1, image.Rows, image.Columns)
    image.PixelData = encapsulate([spoil(bytes(ENCODERS[syntax](plane))) for plane in planes])
    image.file_meta.TransferSyntaxUID = syntax
    return image


def save(datasets, folder, name="{:04d}.dcm"):
    """Write the data sets, and return the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dcmwrite(folder / name.format(number), dataset, enforce_file_format=True)
    return folder


def write_series(scan, folder, **tags):
    """Write an uncompressed series and return its folder. `tags` are set on every slice."""
    return save(slices(scan, **tags), folder)


def zipped(folder, path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(Path(folder).rglob("*")):
            archive.write(file, file.relative_to(folder))
    return Path(path)
