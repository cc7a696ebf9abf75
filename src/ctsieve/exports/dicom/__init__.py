"""Findings as DICOM SR and DICOM SEG.

They are built with pydicom. highdicom, which the tests read them with, needs pyjpegls, and that
cannot be installed on Python 3.14 without a C++ compiler.
"""
