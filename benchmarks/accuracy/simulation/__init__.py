"""Synthetic lesions, artefacts and second exams, made from real scans."""
