from dataclasses import fields

import pytest

from engine.formats.stored_names import STORED_CLASSES

# A new field is appended here, with a new format version. No existing name may change.
EXPECTED_NAMES = """
Header model n_estimators
Model schema ensemble threshold positive_class_index
Schema columns target task classes exposure target_missing
Column name kind categories had_missing format missing range timezone
Ensemble algorithm estimators base link scale rule independent derived quantiles bagging notes
Estimator body weight facts
Member name ensemble reading floor mixing
Linear features centres slopes missing category_starts category_values bounds
Neighbors features centres scales is_category points targets weights n_neighbors by_distance n_classes bounds
DatePart source part transitions offsets
NonZero source tolerance
CategoryTable sources radices keys values names
Bagging n_rows n_drawn bootstrap seed by_group
"""


def test_stored_names_are_those_of_the_format():
    actual = [" ".join([stored.name, *stored.attributes]) for stored in STORED_CLASSES.values()]
    assert actual == EXPECTED_NAMES.strip().splitlines()


@pytest.mark.parametrize("model_class", STORED_CLASSES)
def test_every_attribute_is_stored(model_class):
    assert set(STORED_CLASSES[model_class].attributes.values()) == {
        field.name for field in fields(model_class)
    }
