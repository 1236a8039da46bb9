"""The handler of each kind of job."""

# Each names a function from a `JobContext` to a `CommitCallback`. Only the job process imports them.
JOB_HANDLERS = {
    "training": "service.training.tasks:run_training",
    "scoring": "service.predictions.tasks:run_scoring",
    "evaluation": "service.reports.tasks:run_evaluation",
    "report": "service.reports.tasks:run_report",
    "leaderboard": "service.reports.tasks:run_leaderboard_refit",
}
