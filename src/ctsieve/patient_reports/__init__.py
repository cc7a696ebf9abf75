"""A run's results by patient.

`cohort` says which scans are whose, with the help of `patient_table`. `report` hands the patients
to workers, which run `work`, and `folder` keeps their results and writes the files.
"""
