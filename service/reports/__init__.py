"""Reports on stored models: evaluations, leaderboards, thresholds, importance and diagnostics."""
