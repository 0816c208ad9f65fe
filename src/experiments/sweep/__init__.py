"""Running a grid of experiments, here or on SLURM. Only the workers import torch."""
