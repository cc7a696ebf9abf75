"""The review page, `report.html`. docs/review.md describes its use."""

from ctsieve.reports.review.report import ReportEntry, write_report
from ctsieve.reports.review.scan_data import scan_review

__all__ = ["ReportEntry", "scan_review", "write_report"]
