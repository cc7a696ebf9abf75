"""Volume files: NIfTI, MetaImage and NRRD."""
