"""An exam's results as linked DICOM objects: an SR, a SEG and secondary captures.

`exam` has what is to be said, and `results.dicom_objects` is the one way to say it. The objects are
built with pydicom. highdicom, which the tests read them with, needs pyjpegls, and that cannot be
installed on Python 3.14 without a C++ compiler.
"""
