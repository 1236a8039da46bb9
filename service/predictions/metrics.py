"""Prometheus metrics. They name a model without its version, so that retraining adds no series."""

from prometheus_client import Counter, Gauge, Histogram

from service.encoding.encoder import EncodedRows

# A model with more columns gets one total, with an empty `column` label.
MAX_LABELED_COLUMNS = 200

SECONDS = Histogram(
    "treevote_prediction_seconds",
    "Time to answer a successful prediction request.",
    ["model"],
    buckets=(0.0001, 0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.5, 2.5, 10, 60),
)
ROWS = Counter("treevote_predicted_rows", "Rows scored.", ["model"])
MISSING = Counter("treevote_missing_values", "Missing cells in the rows scored.", ["model", "column"])
UNSEEN = Counter("treevote_unseen_values", "Categories that training never saw.", ["model", "column"])
LOADED_MODELS = Gauge("treevote_loaded_models", "Model versions in memory.", multiprocess_mode="livesum")
LOADED_BYTES = Gauge("treevote_loaded_model_bytes", "Their size.", multiprocess_mode="livesum")
POOL_REQUESTS = Gauge(
    "treevote_pool_requests", "Requests that hold or await a thread.", ["pool"], multiprocess_mode="livesum"
)


class ModelMetrics:
    """One model's series, looked up once."""

    def __init__(self, name: str, n_columns: int) -> None:
        self.observe_latency = SECONDS.labels(name).observe
        self._add_rows = ROWS.labels(name).inc
        self._name = name
        self._has_column_labels = n_columns <= MAX_LABELED_COLUMNS
        self._series: dict[tuple[Counter, str], Counter] = {}

    def record_rows(self, rows: EncodedRows) -> None:
        self._add_rows(len(rows.values))
        if rows.missing:
            self._add_counts(MISSING, rows.missing)
        if rows.unseen:
            self._add_counts(UNSEEN, rows.unseen)

    def _add_counts(self, counter: Counter, counts: dict[str, int]) -> None:
        for column, count in (counts if self._has_column_labels else {"": sum(counts.values())}).items():
            if (counter, column) not in self._series:
                self._series[counter, column] = counter.labels(self._name, column)
            self._series[counter, column].inc(count)
