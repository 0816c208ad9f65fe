"""The trainer, its data sources, optimisers and schedules."""
