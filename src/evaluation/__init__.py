"""Scoring and prediction."""
