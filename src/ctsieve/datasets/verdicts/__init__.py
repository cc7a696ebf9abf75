"""What readers say of scans: the file's rows, what they agree on, and the cases that it makes."""

from ctsieve.datasets.verdicts.files import Verdicts, read_verdicts
from ctsieve.datasets.verdicts.rows import Verdict

__all__ = ["Verdict", "Verdicts", "read_verdicts"]
