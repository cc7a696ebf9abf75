"""A DICOM node: studies come in, and results go back to the archive.

    listener -> intake -> pipeline (completeness, examiner, priors, composing) -> sending

The parts meet only in the `store`: files, and a queue in SQLite. Each step writes its files first,
and then records them in one transaction, so a kill between any two steps loses nothing.

- An image is acknowledged after its transaction. Before that, its sender still owes it.
- A study's work can be repeated at will, until one transaction releases its set of results.
- Only released objects are sent, always as the same bytes, so an archive keeps one copy of each.
- A study is recorded as deleted before its files go, and what is left of them goes at the start.
"""
