"""Search and scoring: from the options and queries to tasks, and from their results to hits."""
