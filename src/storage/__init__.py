"""Run folders, checkpoints, data files and matrix files."""
