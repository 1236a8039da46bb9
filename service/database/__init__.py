"""The only state: SQLite on one machine, PostgreSQL across many."""
