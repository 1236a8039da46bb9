from tests.service.harness import assert_status


def test_job_and_reports_accept_names_spelled_as_in_the_file(client):
    lines = [f"{n},{n % 7},{n % 5},{n // 4},{1 + n % 2},{n * 1.5}" for n in range(40)]
    dataset = client.upload("\n".join(["age, BMI , noise, site, w,y ", *lines]))
    model = client.train(
        dataset,
        "y ",
        algorithm="gradient_boosting",
        params={"n_estimators": 5, "monotone_constraints": {" BMI ": 1}},
        features=["age", " BMI "],
        ignore=[" noise"],
        weight=" w",
        group=" site",
    )["model"]
    assert client.list_predictions(model, [{"age": 3, " BMI ": 2}]) == client.list_predictions(
        model, [{"age": 3, "BMI": 2}]
    )
    client.train(dataset, "y ", algorithm="linear", validation={"method": "time", "column": " site"})
    assert_status(client.get(f"/v1/models/{model}/partial-dependence", params={"feature": " BMI "}))
    assert assert_status(client.get(f"/v1/datasets/{dataset['id']}/leaderboard", params={"target": "y "}))[
        "items"
    ]
    options = {"evaluations": {"target": "y ", "weight": " w"}, "scorings": {"keep": [" BMI "]}}
    for route, fields in options.items():
        body = {"dataset": dataset["id"], **fields}
        job = assert_status(client.post(f"/v1/models/{model}/{route}?wait=60", json=body), 202)
        assert job["status"] == "succeeded", job
