import csv

import pytest

from tests.service.harness import PENGUINS


@pytest.fixture(scope="session")
def forest(client, penguins):
    """A random forest that predicts the penguin species."""
    return client.train(penguins, "species", algorithm="random_forest", params={"n_estimators": 20})["model"]


@pytest.fixture(scope="session")
def penguin_rows():
    """The penguins as a JSON client would send them."""

    def parse_cell(cell):
        return None if cell in ("", "NA") else float(cell) if cell[0].isdigit() else cell

    with PENGUINS.open() as file:
        return [{name: parse_cell(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
