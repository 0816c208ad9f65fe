"""The exact check of a scheme, by expanding it in one of SymPy's polynomial rings over the rationals."""

import math
from dataclasses import dataclass
from fractions import Fraction

from sympy import QQ, ring

from ..utils import UserError
from .scheme import Scheme
from .tensors import Tensor

MAX_TERMS = 10**7


@dataclass(frozen=True)
class Verdict:
    """What a scheme computes, less the tensor that it should compute."""

    tensor: Tensor
    rank: int
    pole: int
    difference: dict[tuple[int, int, int, int], Fraction]  # (power of λ, i, j, k) → non-zero coefficient

    @property
    def broken(self) -> list[tuple[int, int, int, int]]:
        """The equations that fail, in order: negative powers must cancel, and the constant term is the tensor."""
        return sorted(equation for equation in self.difference if equation[0] <= 0)

    @property
    def proved(self) -> bool:
        return not self.broken

    @property
    def error_order(self) -> int:
        """σ where a proved scheme's error is O(λ^σ); 0 if it is exact."""
        return min((equation[0] for equation in self.difference), default=0)

    @property
    def exponent(self) -> float | None:
        """The bound 3·log(rank) / log(mkn) on the exponent of matrix multiplication that a proved scheme implies."""
        volume = math.prod(self.tensor.product or ())
        return 3 * math.log(self.rank) / math.log(volume) if self.proved and volume > 1 else None

    def __str__(self) -> str:
        if broken := self.broken:
            power, i, j, k = broken[0]
            a, b, c = self.tensor.names
            wanted = self.tensor.entries.get((i, j, k), 0) if power == 0 else 0
            return (
                f"wrong for {self.tensor}: the coefficient of {f'λ^{power}·' if power else ''}{a[i]}·{b[j]} in {c[k]} "
                f"is {wanted + self.difference[broken[0]]}, not {wanted} (broken equations: {len(broken)})"
            )
        border = f"border rank {self.rank}, error O(λ^{self.error_order}), pole {self.pole}"
        kind = border if self.difference else f"rank {self.rank}, exact"
        return f"proved for {self.tensor}: {kind}" + (f", exponent {self.exponent:.4f}" if self.exponent else "")


def verify(scheme: Scheme, tensor: Tensor | None = None) -> Verdict:
    """Check a scheme against a tensor, by default the matrix product of its shape. No step rounds.

    Row i of U is written aⁱ, and so on, so the coefficient of λᵗ·aⁱ·bʲ·cᵏ in Σᵣ Uᵣ·Vᵣ·Wᵣ is equation (t, i, j, k).
    """
    tensor = tensor or scheme.product_tensor()
    if scheme.sizes != tensor.sizes:
        raise UserError(f"the scheme's blocks have {scheme.sizes} rows, and {tensor} needs {tensor.sizes}")
    products = list(zip(*scheme.factors, strict=True))
    if sum(math.prod(map(len, forms)) for forms in products) > MAX_TERMS:
        raise UserError(f"the scheme expands to more than the limit of {MAX_TERMS:,} terms")
    polynomials = ring("lam, a, b, c", QQ)[0]
    shift = -min((power for forms in products for form in forms for _, power in form), default=0)
    shift = max(shift, 0)  # the ring has no negative powers, so each form is multiplied by λ^shift
    total = -polynomials({(3 * shift, *index): QQ(x.numerator, x.denominator) for index, x in tensor.entries.items()})
    for forms in products:
        u, v, w = (
            polynomials(
                {
                    (power + shift, *(row * (axis == mode) for axis in range(3))): QQ(x.numerator, x.denominator)
                    for (row, power), x in form.items()
                }
            )
            for mode, form in enumerate(forms)
        )
        total += u * v * w
    difference = {
        (power - 3 * shift, i, j, k): Fraction(int(x.numerator), int(x.denominator))
        for (power, i, j, k), x in total.items()
    }
    return Verdict(tensor, scheme.rank, scheme.pole, difference)


def require_proof(scheme: Scheme, tensor: Tensor | None = None) -> Verdict:
    """`verify`, for callers that must not go on with a wrong scheme."""
    verdict = verify(scheme, tensor)
    if not verdict.proved:
        raise UserError(f"the scheme is {verdict}")
    return verdict
