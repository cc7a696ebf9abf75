"""Hand results to pandas, which ctsieve does not depend on."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ctsieve.core.errors import CtsieveError

if TYPE_CHECKING:
    import pandas


def data_frame(columns: dict[str, Any]) -> pandas.DataFrame:
    try:
        import pandas
    except ImportError as error:
        raise CtsieveError("this needs pandas. Run `pip install pandas`.") from error
    return pandas.DataFrame(columns)
