"""One patient over time: exams, registration, matching, growth and guidelines.

Everything here takes objects. `ctsieve.patient_reports` brings them from a run.
"""
