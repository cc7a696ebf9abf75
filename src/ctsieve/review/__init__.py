"""Reviewing a run's findings: the page, its pictures and its server.

A run writes `page`, which therefore knows nothing of runs. `server` and `dataset` read a run.
"""
