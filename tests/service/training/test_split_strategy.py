"""Reported metrics must hold on new rows, whatever dependence the table's rows have."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.service.harness import assert_problem_response, assert_status, make_unique_name

ALGORITHMS = ["auto", "random_forest", "gradient_boosting"]
FAST_BOOSTING = {"algorithm": "gradient_boosting", "params": {"n_estimators": 60, "learning_rate": 0.2}}


def upload_frame(client, frame):
    return client.upload(frame.to_csv(index=False).encode())


def train_model(client, frame, **fields):
    job = client.train(upload_frame(client, frame), **fields)
    return assert_status(client.get(f"/v1/models/{job['model']}"))


def predict_frame(client, model, frame, **query):
    return assert_status(client.score(model["model"], frame.to_csv(index=False).encode(), **query))[
        "predictions"
    ]


def evaluate_model(client, model, frame):
    body = {"dataset": upload_frame(client, frame)["id"]}
    return assert_status(client.post(f"/v1/models/{model['model']}/evaluations?wait=120", json=body), 202)


def has_warning(model, text):
    return any(text in warning for warning in model["warnings"])


def make_noise_table(row_count, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(row_count, 4)), columns=list("abcd"))


def make_signal_table(row_count, seed=0):
    frame = make_noise_table(row_count, seed)
    noise = np.random.default_rng(seed + 100).logistic(size=row_count)
    return frame.assign(y=(1.5 * frame.a - frame.b + noise > 0).astype(int))


def make_customer_table(customer_count, seed=0):
    """Three monthly rows for each customer, with one label and two static features."""
    random = np.random.default_rng(seed)
    customers = make_signal_table(customer_count, seed).drop(columns=["c", "d"])
    customers["customer_id"] = [f"C{seed}-{index}" for index in range(customer_count)]
    frame = customers.loc[customers.index.repeat(3)].reset_index(drop=True)
    return frame.assign(month=np.tile([1, 2, 3], customer_count), spend=random.normal(size=len(frame)))


def make_demand_table(row_count=3000):
    """Hourly demand with a daily cycle and a level that changes every two days."""
    random, hours = np.random.default_rng(0), np.arange(row_count)
    level = random.normal(0, 20, row_count // 48 + 1)[hours // 48]
    temperature = random.normal(size=row_count)
    demand = 100 + 40 * np.sin(hours * np.pi / 12) + 10 * temperature + level + random.normal(0, 5, row_count)
    return pd.DataFrame(
        {"date": pd.date_range("2024-01-01", periods=row_count, freq="h"), "t": temperature, "y": demand}
    )


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "blending", "nearest_neighbors"])
def test_oversampled_noise_has_chance_auc_and_a_baseline_warning(client, algorithm):
    frame = make_noise_table(300).assign(y=[0] * 270 + [1] * 30)
    model = train_model(client, pd.concat([frame] + [frame[270:]] * 8), algorithm=algorithm)
    assert model["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.17)
    assert model["metrics"]["n_rows"] == 540
    assert "240 of 540 rows are copies" in model["metrics"]["reason"]
    assert has_warning(model, "no better than its baseline")


@pytest.mark.parametrize("validation", [{"method": "holdout"}, {"method": "cross_validation"}])
def test_requested_random_split_keeps_copies_together(client, validation):
    frame = make_noise_table(400).assign(y=[0, 1] * 200)
    model = train_model(client, pd.concat([frame] * 3), algorithm="extra_trees", validation=validation)
    assert model["metrics"]["roc_auc"] < 0.65


@pytest.mark.parametrize(
    "fields", [{}, {"algorithm": "random_forest"}, {**FAST_BOOSTING, "tune": {"trials": 2}}]
)
def test_tripled_rows_give_the_same_model_as_single_rows(client, fields):
    frame, new_rows = make_signal_table(400), make_signal_table(20, seed=1)
    single, tripled = (train_model(client, pd.concat([frame] * count), **fields) for count in (1, 3))
    assert tripled["metrics"]["log_loss"] == pytest.approx(single["metrics"]["log_loss"])
    assert predict_frame(client, tripled, new_rows) == predict_frame(client, single, new_rows)


def test_assume_independent_disables_the_search_for_copies(client):
    frame = pd.concat([make_noise_table(100).assign(y=[0, 1] * 50)] * 5)
    model = train_model(client, frame, algorithm="random_forest", validation={"assume_independent": True})
    assert model["metrics"]["roc_auc"] > 0.95
    assert "assume_independent" in model["metrics"]["reason"]


def test_rows_that_coincide_by_chance_stay_independent(client):
    bits = np.random.default_rng(0).integers(0, 2, (500, 5))
    frame = pd.DataFrame(bits, columns=list("abcde")).assign(y=bits[:, 0] ^ bits[:, 1])
    model = train_model(client, frame, algorithm="random_forest")
    assert (model["metrics"]["method"], model["metrics"]["accuracy"], model["warnings"]) == (
        "out_of_bag",
        1,
        [],
    )
    assert model["metrics"]["reason"].startswith("No copied rows")
    assert evaluate_model(client, model, frame[:100])["warnings"] == []


@pytest.mark.parametrize(
    ("algorithm", "fields", "renamed"),
    [
        ("auto", {}, {}),
        ("random_forest", {"ignore": ["customer_id"]}, {}),
        ("random_forest", {"validation": {"method": "out_of_bag"}}, {}),
        ("gradient_boosting", {}, {"customer_id": "kunde"}),
        ("random_forest", {"ignore": ["kunde"]}, {"customer_id": "kunde"}),
    ],
)
def test_repeated_customers_are_grouped_by_their_id(client, algorithm, fields, renamed):
    frame, new_rows = (make_customer_table(700, seed).rename(columns=renamed) for seed in (0, 1))
    model = train_model(client, frame, algorithm=algorithm, **fields)
    scores = [row["probabilities"]["1"] for row in predict_frame(client, model, new_rows)]
    assert model["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(new_rows.y, scores), abs=0.05)
    column = renamed.get("customer_id", "customer_id")
    assert column in model["metrics"]["reason"]
    assert has_warning(model, f"share a value of '{column}'")
    assert "customer_id" not in model["features"]
    assert not has_warning(model, "predicts the target almost perfectly")
    assert (
        assert_status(client.get(f"/v1/models/{model['model']}/importance?method=permutation"))["rows"]
        != "training"
    )


@pytest.mark.parametrize("decimals", [2, 8])
def test_repeated_customers_without_an_id_are_grouped_by_a_static_feature(client, decimals):
    model = train_model(
        client,
        make_customer_table(700).drop(columns="customer_id").round(decimals),
        algorithm="random_forest",
    )
    assert model["metrics"]["roc_auc"] < 0.86
    assert model["features"] == ["a", "b", "month", "spend"]


@pytest.mark.parametrize(("name", "rows_per_value"), [("store_id", 40), ("product", 8)])
def test_predictive_category_is_not_an_entity(client, name, rows_per_value):
    random, codes = np.random.default_rng(0), np.arange(60 * rows_per_value) % 60
    frame = make_noise_table(len(codes)).assign(**{name: [f"v{code}" for code in codes]})
    frame["y"] = random.normal(size=60)[codes] + random.normal(0, 0.05, len(codes))
    model = train_model(client, frame.sample(frac=1, random_state=0), algorithm="gradient_boosting")
    assert name in model["features"]
    assert model["metrics"]["r2"] > 0.9


@pytest.mark.parametrize(
    ("algorithm", "is_shuffled"), [("auto", False), ("gradient_boosting", True), ("random_forest", True)]
)
def test_time_series_metrics_and_intervals_hold_on_later_rows(client, algorithm, is_shuffled):
    past, future = make_demand_table(8000).pipe(lambda frame: (frame[:5000], frame[5000:]))
    model = train_model(
        client, past.sample(frac=1, random_state=0) if is_shuffled else past, algorithm=algorithm
    )
    metrics, rows = model["metrics"], predict_frame(client, model, future, interval=0.9)
    assert (metrics["method"], metrics["folds"]) == ("time", 3)
    assert "'date'" in metrics["reason"]
    rmse = np.sqrt(np.mean(np.square([row["prediction"] for row in rows] - future.y)))
    # Random folds report about a third of it. A forecast's error depends on the last level that it saw.
    assert 0.75 < metrics["rmse"] / rmse < 1.5
    low, high = np.array([row["interval"] for row in rows]).T
    assert np.mean((low <= future.y) & (future.y <= high)) > 0.8


def test_ignored_date_column_orders_the_splits_of_a_search(client):
    frame = make_demand_table().assign(
        day=lambda frame: frame.index // 24, hour=lambda frame: frame.index % 24
    )
    model = train_model(client, frame, ignore=["date"], tune={"trials": 2}, **FAST_BOOSTING)
    assert model["metrics"]["method"] == "time"
    assert model["metrics"]["rmse"] > 15


def test_date_without_an_effect_keeps_random_folds(client):
    frame = make_signal_table(1500).assign(date=pd.date_range("2020-01-01", periods=1500))
    model = train_model(client, frame, **FAST_BOOSTING)
    assert (model["metrics"]["method"], model["warnings"]) == ("cross_validation", [])


def test_requested_random_split_of_a_time_series_warns(client):
    model = train_model(client, make_demand_table(), validation={"method": "holdout"}, **FAST_BOOSTING)
    assert model["metrics"]["method"] == "holdout"
    assert has_warning(model, "close in 'date' are correlated")


def test_correlated_neighbors_without_a_date_warn_and_can_be_validated_in_row_order(client):
    frame = make_demand_table().assign(hour=lambda frame: frame.index % 24).drop(columns="date")
    for method in ("auto", "holdout"):
        assert has_warning(
            train_model(client, frame, validation={"method": method}, **FAST_BOOSTING), "validation: time"
        )
    model = train_model(client, frame, validation={"method": "time"}, **FAST_BOOSTING)
    assert (model["metrics"]["n_rows"], model["warnings"]) == (600, [])
    assert "row order" in model["metrics"]["reason"]


def test_table_sorted_by_class_has_no_row_order_warning(client):
    assert train_model(client, make_signal_table(600).sort_values("y"), **FAST_BOOSTING)["warnings"] == []


def test_time_with_group_returns_422_if_no_split_exists(client):
    dataset = upload_frame(client, make_signal_table(40).assign(g="only", t=range(40)))
    assert "2 groups" in assert_problem_response(
        client.submit(dataset, group="g", validation={"method": "time", "column": "t"})
    )


def test_evaluation_counts_training_rows_even_after_the_dataset_is_deleted(client):
    frame, new_rows = make_signal_table(300), make_signal_table(200, seed=1)
    model = train_model(client, frame, algorithm="random_forest")
    mixed = pd.concat([new_rows, frame[:250]])
    expected_auc = evaluate_model(client, model, new_rows)["result"]["metrics"]["roc_auc"]
    for is_deleted in (False, True):
        if is_deleted:
            assert_status(client.delete(f"/v1/datasets/{model['dataset']}"), 204)
        job = evaluate_model(client, model, mixed)
        assert job["result"]["metrics"]["n_training_rows"] == 250
        assert job["result"]["metrics_on_new_rows"]["roc_auc"] == expected_auc
        assert has_warning(job, "250 of these 450 rows are training rows")


def test_validation_dataset_with_training_rows_warns(client):
    frame = make_signal_table(300)
    validation = {"method": "dataset", "dataset": upload_frame(client, frame[:100])["id"]}
    model = train_model(client, frame, algorithm="random_forest", validation=validation)
    assert model["metrics"]["n_training_rows"] == 100
    assert has_warning(model, "100 of these 100 rows are training rows")


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_shuffled_labels_give_a_baseline_warning(client, algorithm, task):
    frame = make_signal_table(400)
    frame["y"] = np.random.default_rng(1).permutation(frame.y if task == "classification" else frame.a)
    assert has_warning(train_model(client, frame, algorithm=algorithm), "no better than its baseline")


def test_leaderboard_ranks_only_comparable_validations(client):
    dataset = upload_frame(client, make_demand_table(1500))
    route = f"/v1/datasets/{dataset['id']}/leaderboard"
    by_time, by_folds = (
        client.train(dataset, name=make_unique_name(), validation=validation, **FAST_BOOSTING)["model"]
        for validation in ({"method": "time", "column": "date"}, {"method": "cross_validation"})
    )

    def list_standings():
        return {
            item["model"]: (item["rank"], item["method"])
            for item in assert_status(client.get(route))["items"]
        }

    def refit(**body):
        return assert_status(client.post(f"{route}?wait=120", json=body), 202)["result"]["refitted"]

    assert list(list_standings().items()) == [(by_time, (1, "time")), (by_folds, (None, "cross_validation"))]
    assert refit() == [by_folds]
    assert sorted(list_standings().values()) == [(1, "time"), (2, "time")]
    assert refit(validation={"method": "holdout"}) == [by_time, by_folds]
    assert sorted(list_standings().values()) == [(1, "holdout"), (2, "holdout")]
    assert "validation.method" in assert_problem_response(
        client.post(route, json={"validation": {"method": "out_of_bag"}})
    )
    assert "nowhere" in assert_problem_response(
        client.post(route, json={"validation": {"method": "time", "column": "nowhere"}})
    )


def make_panel_table(name, entity_count, period_count):
    """Each entity has a level, which its label follows closely in every period."""
    random, codes = np.random.default_rng(0), np.arange(entity_count * period_count) % entity_count
    frame = make_noise_table(len(codes)).assign(**{name: [f"v{code}" for code in codes]})
    levels = random.normal(0, 30, entity_count)[codes]
    return frame.assign(
        size=random.normal(size=entity_count)[codes], y=levels + random.normal(size=len(codes))
    )


@pytest.mark.parametrize(("name", "has_date"), [("store_id", False), ("customer_id", True)])
def test_id_that_may_recur_stays_a_feature_with_a_warning(client, name, has_date):
    frame = make_panel_table(name, 150, 10)
    if has_date:
        frame["date"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame.index // 150 * 30, unit="D")
    model = train_model(client, frame, algorithm="gradient_boosting")
    assert name in model["features"]
    assert model["metrics"]["r2"] > 0.9
    assert has_warning(model, "set `group` to that column")


def test_patients_with_many_rows_and_varying_labels_are_grouped(client):
    model = train_model(client, make_panel_table("patient_id", 100, 20), algorithm="random_forest")
    assert "patient_id" in model["metrics"]["reason"]
    assert model["metrics"]["r2"] < 0.2


def test_ignored_function_of_the_target_is_not_an_entity(client):
    frame = make_noise_table(1000).assign(y=lambda frame: (100 * frame.a).round())
    model = train_model(
        client, frame.assign(y_with_tax=1.2 * frame.y), ignore=["y_with_tax"], **FAST_BOOSTING
    )
    assert model["metrics"]["reason"].startswith("No copied rows")


@pytest.mark.parametrize("name", ["last_seen", "contacted"])
def test_date_that_follows_the_label_keeps_random_folds_with_a_warning(client, name):
    frame, random = make_signal_table(1500), np.random.default_rng(0)
    days = np.where(frame.y, random.integers(0, 330, 1500), random.integers(300, 365, 1500))
    frame[name] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, unit="D")
    model = train_model(client, frame, ignore=[name], **FAST_BOOSTING)
    assert model["metrics"]["method"] == "cross_validation"
    assert has_warning(model, f'"column": "{name}"')


@pytest.mark.parametrize(
    ("name", "format_dates"),
    [
        ("date", lambda dates: dates.mask(dates.index % 8 == 0)),
        ("date", lambda dates: dates.dt.strftime("%Y%m%d")),
        ("timestamp", lambda dates: (dates - pd.Timestamp(0)).dt.total_seconds()),
        ("week", lambda dates: dates.dt.strftime("%G-W%V")),
        ("airborne_at", lambda dates: dates),
    ],
)
def test_time_order_is_found_in_any_form_of_date_and_can_be_requested(client, name, format_dates):
    frame = make_demand_table().assign(hour=lambda frame: frame.index % 24)
    frame[name] = format_dates(frame.pop("date"))
    dataset = upload_frame(client, frame.sample(frac=1, random_state=0))
    for validation in ({}, {"method": "time", "column": name}):
        job = client.train(dataset, validation=validation, **FAST_BOOSTING)
        assert assert_status(client.get(f"/v1/models/{job['model']}"))["metrics"]["method"] == "time"
    board = assert_status(client.post(f"/v1/datasets/{dataset['id']}/leaderboard?wait=120", json={}), 202)
    assert board["result"]["refitted"] == [job["model"]]


def test_drifting_class_rate_does_not_raise_the_auc_of_noise(client):
    is_positive = np.random.default_rng(1).random(4000) < np.linspace(0.05, 0.8, 4000)
    frame = make_noise_table(4000).assign(
        date=pd.date_range("2024-01-01", periods=4000, freq="h"), y=is_positive
    )
    model = train_model(client, frame, threshold=0.3, **FAST_BOOSTING)
    assert model["metrics"]["roc_auc"] == pytest.approx(0.5, abs=0.06)
    assert has_warning(model, "The model is no better than its baseline")


def make_integer_table(row_count, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.integers(0, 10, (row_count, 4)), columns=list("abcd")).assign(
        y=random.random(row_count) < 0.1
    )


@pytest.mark.parametrize(
    "frame",
    [
        make_integer_table(600),
        make_integer_table(600).assign(a=np.random.default_rng(1).normal(size=600))[["a", "y"]],
    ],
)
def test_class_resampled_with_replacement_has_chance_auc(client, frame):
    resampled = pd.concat([frame, frame[frame.y].sample(480, replace=True, random_state=0)])
    model = train_model(client, resampled.sample(frac=1, random_state=0), algorithm="random_forest")
    assert model["metrics"]["roc_auc"] < 0.65


def test_overlap_of_a_discrete_table_is_counted_only_beyond_chance(client):
    frame = make_integer_table(2000)
    model = train_model(client, frame, algorithm="random_forest")
    counts = [
        evaluate_model(client, model, rows)["result"]["metrics"]["n_training_rows"]
        for rows in (frame, make_integer_table(2000, 1))
    ]
    assert counts == [2000, 0]
