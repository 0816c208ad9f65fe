"""Error against matrix products: learned networks, Chebyshev series and the Newton–Schulz iteration.

usage: python scripts/surrogate_products.py docs/figures/surrogate-products.png

The errors are the largest on scalars, in double precision, and in the units of the surrogates' promise.
"""

import math
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from numpy.polynomial import Chebyshev
from tabulate import tabulate

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from src.surrogate import files  # noqa: E402
from src.surrogate.domains import Disc  # noqa: E402
from src.surrogate.fitting import Specification, candidates  # noqa: E402

CASES = ("log-100", "invsqrt-100", "invsqrt-1000", "sign-10", "exp-disc", "log-disc")
MOST_PRODUCTS = 24
POINTS = 4096


def error(specification: Specification, answers: np.ndarray) -> float:
    targets = specification.targets(POINTS)
    return specification.tolerance * (np.abs(answers - targets.values) / targets.allowed).max()


def learned(specification: Specification) -> dict[int, float]:
    errors = {}
    for fit in candidates(specification, seed=0):
        errors[fit.network.products] = fit.approximation
        if fit.bound <= specification.tolerance:
            break
    return errors


def series(specification: Specification) -> dict[int, float]:
    """Paterson and Stockmeyer reach degree s·t with s + t − 2 products. On a disc, the Chebyshev series is Taylor's.

    The sign is A·(A²)^(−1/2), so that the series need not cross its jump. That takes two more products.
    """
    domain = specification.domain
    x = specification.targets(POINTS).x

    def scaled(x: np.ndarray) -> np.ndarray:
        return specification.function(domain.center + domain.radius * x)

    errors = {}
    for products in range(1, MOST_PRODUCTS + 1):
        degree = (products + 2) // 2 * math.ceil((products + 2) / 2)
        if isinstance(domain, Disc):
            taylor = np.fft.fft(scaled(np.exp(2j * np.pi * np.arange(POINTS) / POINTS))).real / POINTS
            answers = np.polyval(taylor[degree::-1], x)
        elif domain.mirrored:
            a = domain.center + domain.radius * x
            inverse_root = Chebyshev.interpolate(lambda y: y**-0.5, POINTS - 1, [domain.low**2, domain.high**2])
            answers = a * inverse_root.cutdeg(degree)(a**2)
            products += 2
        else:
            answers = Chebyshev.interpolate(scaled, POINTS - 1).cutdeg(degree)(x)
        errors[products] = error(specification, answers)
    return errors


def newton_schulz(specification: Specification) -> dict[int, float]:
    """A step takes two products for the sign. The coupled one for A^(−1/2) takes three, less three at the ends."""
    domain = specification.domain
    a = domain.center + domain.radius * specification.targets(POINTS).x
    is_sign = specification.function.operation == "matrix_sign"
    if not (is_sign or specification.function.p == -0.5):
        return {}
    squares = a**2 if is_sign else a
    inverse_root = np.full_like(a, math.sqrt(2))  # a larger start gains little, and from √3 it diverges
    errors = {}
    for step in range(1, MOST_PRODUCTS):
        inverse_root *= (3 - squares * inverse_root**2) / 2
        products = 2 * step if is_sign else max(3 * step - 3, 0)
        errors[products] = error(specification, a * inverse_root if is_sign else inverse_root)
    return errors


def main(picture: str) -> None:
    methods = {"learned": learned, "Chebyshev by Paterson–Stockmeyer": series, "Newton–Schulz": newton_schulz}
    figure = Figure((10, 5.5), layout="constrained")
    rows = []
    for name, axes in zip(CASES, figure.subplots(2, 3, sharex=True, sharey=True).flat, strict=True):
        specification = files.load(name).specification
        rows.append([name])
        for label, method in methods.items():
            errors = method(specification)
            axes.semilogy(list(errors), list(errors.values()), ".-", label=label)
            enough = [products for products, size in errors.items() if size <= specification.tolerance]
            rows[-1].append(min(enough, default=f"over {MOST_PRODUCTS}" if errors else ""))
        axes.axhline(specification.tolerance, color="black", linestyle=":", linewidth=1, label="tolerance")
        axes.set(title=name, xlim=(0, MOST_PRODUCTS), ylim=(1e-7, 3), xlabel="matrix products", ylabel="error")
        axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(picture, dpi=100)
    print(tabulate(rows, ["", *methods], "github"))


if __name__ == "__main__":
    main(sys.argv[1])
