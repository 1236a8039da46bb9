import pytest

from tests.service.reports.tables import make_churn_table


@pytest.fixture(scope="package")
def models_without_dataset(client):
    """Models by algorithm, whose dataset was deleted before any report was asked for."""
    dataset = client.upload(make_churn_table())
    models = {
        algorithm: client.train(dataset, algorithm=algorithm, params={"n_estimators": 30})["model"]
        for algorithm in ("random_forest", "gradient_boosting", "adaboost")
    }
    client.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()
    return models
