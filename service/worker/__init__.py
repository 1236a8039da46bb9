"""The worker process, which takes jobs from the queue, and its job process, which runs them."""
