"""A run's results by patient.

`roster` says which scans are whose, with the help of `table`. `report` hands the patients to
workers, which run `work`, and `folder` keeps their results and writes the files.
"""
