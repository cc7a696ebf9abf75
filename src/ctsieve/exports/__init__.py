"""Findings in the formats of other tools: Slicer, masks and DICOM."""
