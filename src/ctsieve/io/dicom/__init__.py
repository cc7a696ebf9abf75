"""DICOM: from files to series, and from a series to a scan."""
