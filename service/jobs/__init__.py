"""Jobs: work that a request submits and a worker runs."""
