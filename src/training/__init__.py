"""The trainer, its optimisers and schedules."""
