import ctsieve
from ctsieve.core.model_id import ModelId


def test_the_released_model_gets_its_name_and_another_stays_unnamed():
    released = "81a751dd43aaf9238dc74201f025afd7b329d4647ae2d75ca291f5408c34f687"
    assert str(ModelId.of(released)) == "lung-nodule 2 (81a751dd)"
    assert str(ModelId.of(released[::-1])) == "unnamed (786f43c8)"


def test_the_bundled_model_has_a_name_and_a_version():
    model = ctsieve.load_model().id
    assert (model.name, model.version.isdecimal()) == ("lung-nodule", True)
