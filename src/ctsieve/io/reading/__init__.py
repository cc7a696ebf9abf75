"""What the DICOM and volume readers share: files, refusals, limits and Hounsfield units."""
