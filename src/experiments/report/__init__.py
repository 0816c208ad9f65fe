"""Tables and plots from finished and unfinished runs. No torch."""

from .options import ReportOptions
from .page import Report, write_report

__all__ = ["ReportOptions", "Report", "write_report"]
