from dataclasses import replace

import pytest

from ctsieve import load_model


@pytest.fixture(scope="module")
def model():
    """The bundled model with few candidates, which makes it quick."""
    bundled = load_model()
    recipe = bundled.card.recipe.changed(max_candidates=12)
    return replace(bundled, card=bundled.card.model_copy(update={"recipe": recipe}))
