import pytest

from ctsieve.batch.migration import version_1_limit
from ctsieve.core.limits import LimitKind

SHOWN = "only what it shows was searched."
UNSEARCHED = "absent, collapsed or too dense to be searched."


@pytest.mark.parametrize(
    ("sentence", "kind"),
    [
        (f"The scan cuts off the upper part of the lungs; {SHOWN}", "cut-upper"),
        (f"The scan cuts off the lower part of the colon; {SHOWN}", "cut-lower"),
        (f"The field of view cuts off the left lung at the side; {SHOWN}", "cut-side"),
        ("Little lung is in this scan (0.4 L); only that was searched.", "little-organ"),
        ("Little or no lung is in this scan, so it says nothing about lung nodules.", "no-organ"),
        (f"The lower part of the left lung is {UNSEARCHED}", "missing-lung"),
        ("The left lung is too dense (about -300 HU) to be searched reliably.", "dense-lung"),
        ("The lungs are upside down, so the header may be wrong.", "header"),
        ("The slices are 8 mm apart; the model was trained for up to 5 mm.", "out-of-domain"),
        ("Something else.", "other"),
    ],
)
def test_a_stored_sentence_gets_its_kind(sentence, kind):
    limit = version_1_limit(sentence)
    assert (limit, limit.kind) == (sentence, LimitKind(kind))
