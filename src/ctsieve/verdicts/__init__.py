"""What readers say of scans: the file's rows, what they agree on, and the cases that it makes."""

from ctsieve.verdicts.files import Verdicts, read_verdicts
from ctsieve.verdicts.rows import Verdict

__all__ = ["Verdict", "Verdicts", "read_verdicts"]
