"""Tables and plots from finished and unfinished runs. No torch."""

from .page import Report, write_report

__all__ = ["Report", "write_report"]
