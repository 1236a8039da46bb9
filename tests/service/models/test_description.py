import pytest

from service.models.description import VersionDescription

STORED = {"classes": ["no", "yes"], "columns": [], "exposure": None}


def test_unknown_keys_are_ignored_and_absent_keys_have_defaults():
    description = VersionDescription.from_stored(STORED | {"added_later": 1})
    assert "added_later" not in vars(description)
    assert (description.holds_training_rows, description.members, description.tuning) == (False, None, None)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [({}, "yes"), ({"positive_class": "no"}, "no"), ({"classes": [1, 2, 3]}, None), ({"classes": []}, None)],
)
def test_positive_class_defaults_to_the_last_of_two_classes(overrides, expected):
    assert VersionDescription.from_stored(STORED | overrides).positive_class == expected
