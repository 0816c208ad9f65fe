"""What the tests and the docstrings' examples share."""

import os

# Test processes run side by side, and more threads than cores makes torch crawl.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")

from src.config.plugins import answer_to_matfun  # noqa: E402

answer_to_matfun()


def pytest_addoption(parser):
    parser.addoption("--rewrite-loss-curves", action="store_true", help="store each environment's losses anew")
