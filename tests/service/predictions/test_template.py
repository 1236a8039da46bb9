"""The template kernel against `json.dumps` of the same values."""

import json

import numpy as np
import orjson
import pytest

from service.predictions.template import MAX_NUMBER_LENGTH, JsonRowTemplate, TemplateLayout

LABELS = ['say "no"\0', 4000000001, True]
OPTIONS = tuple(json.dumps(label).encode() for label in LABELS)


@pytest.mark.parametrize("n_rows", [1, 2, 300])
def test_rendered_rows_match_json_dumps(n_rows):
    random = np.random.default_rng(n_rows)
    numbers = random.normal(size=(n_rows, 3)) * 10.0 ** random.integers(-300, 300, (n_rows, 3))
    int_values = np.asfortranarray(random.integers(0, [3, 2**31, 10], (n_rows, 3)))
    notes = ["é],[" * int(count) for count in int_values[:, 2]]

    layout = TemplateLayout()
    note = layout.add_text(lambda _: [json.dumps(note).encode() for note in notes], lambda _: n_rows)
    floats, integers = layout.add_range(3, lambda _: numbers), layout.add_range(3, lambda _: int_values)
    shape = {
        "a\0": [floats.to_numbers(0, 3)],
        "nested": [{"fixed": 0.1, "last": floats.to_numbers(2), "note": note}],
        "whole": [integers.to_integers(1, 2)],
        "chosen": integers.to_choice(0, OPTIONS),
        "largest": floats.to_argmax(0, OPTIONS),
    }
    rendered = json.loads(b"[%b]" % JsonRowTemplate(shape, layout).render_rows(None))

    expected = [
        {
            "a\0": row,
            "nested": [{"fixed": 0.1, "last": row[2], "note": note}],
            "whole": codes[1:],
            "chosen": LABELS[codes[0]],
            "largest": LABELS[np.argmax(row)],
        }
        for row, codes, note in zip(numbers.tolist(), int_values.tolist(), notes, strict=True)
    ]
    assert json.dumps(rendered) == json.dumps(expected)


def test_the_longest_numbers_fit_and_non_finite_ones_are_null():
    longest = [-2.2250738585072014e-308, -0.000012345678901234567, -1234567890123456.7]
    layout = TemplateLayout()
    block = layout.add_range(3, lambda cells: cells)
    template = JsonRowTemplate([block.to_numbers(0, 3)], layout, separator=b"\n")

    lines = bytes(template.render_rows(np.array([longest, [np.nan, np.inf, -np.inf]]))).split(b"\n")

    assert [json.loads(line) for line in lines] == [longest, [None] * 3]
    assert all(len(orjson.dumps(number)) < MAX_NUMBER_LENGTH for number in longest)
