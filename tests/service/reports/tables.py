import numpy as np

from tests.service.harness import TIMEOUT_SECONDS, assert_status


def make_churn_table(seed=0, n_rows=300):
    """`tenure` matters most, `plan` less, and `noise` and `joined` not at all. Row 0 has no target."""
    random = np.random.default_rng(seed)
    tenure, noise, plan = (
        random.normal(size=n_rows),
        random.normal(size=n_rows),
        random.integers(2, size=n_rows),
    )
    leaves = 2.5 * plan - 1.25 - 2 * tenure + random.normal(0, 0.3, n_rows) > 0
    labels = ["", *np.where(leaves, "Yes", "No")[1:]]
    plans = np.where(plan, "pro", "basic")
    lines = [f"{tenure[i]},{noise[i]},{plans[i]},2024-03-{1 + i % 28:02},{labels[i]}" for i in range(n_rows)]
    return "\n".join(["tenure,noise,plan,joined,y", *lines])


def get_report(client, model, route, **query):
    return assert_status(client.get(f"/v1/models/{model}/{route}", params=query))


def run_job(client, path, **body):
    job = assert_status(client.post(path, params={"wait": TIMEOUT_SECONDS}, json=body), 202)
    assert job["status"] == "succeeded", job
    return job
