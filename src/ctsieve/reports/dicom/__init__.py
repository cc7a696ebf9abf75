"""Flagged findings for other tools: 3D Slicer markups, DICOM SR and DICOM SEG."""
