"""A proved scheme as readable formulas, or as the source of a NumPy function."""

from fractions import Fraction

from .proof import require_proof
from .recursion import best_lambda
from .scheme import Form, Scheme
from .tensors import Tensor

PRODUCT_FUNCTION = '''\
def multiply(a, b, levels=1{lam}):
    """The product of two real matrices of any size, by `levels` of recursion.{note}"""
    a, b = np.asarray(a, dtype=float), np.asarray(b, dtype=float)
    if levels == 0 or a.shape[1] != b.shape[0]:
        return a @ b
    rows, inner, columns = *a.shape, b.shape[1]
    a = np.pad(a, ((0, -rows % {m}), (0, -inner % {k})))
    b = np.pad(b, ((0, -inner % {k}), (0, -columns % {n})))
    {a} = [np.hsplit(row, {k}) for row in np.vsplit(a, {m})]
    {b} = [np.hsplit(row, {n}) for row in np.vsplit(b, {k})]
    {body}
    return np.block({c})[:rows, :columns]
'''

MAP_FUNCTION = '''\
def apply(a, b{lam}):
    """The bilinear map, along the first axis of `a` and of `b`."""
    {a} = np.asarray(a, dtype=float)
    {b} = np.asarray(b, dtype=float)
    {body}
    return np.stack({c})
'''


def _term(value: Fraction, power: int, name: str, python: bool) -> str:
    lam, raised, times = ("lam", "**", " * ") if python else ("λ", "^", "·")
    parts = [str(abs(value))] * (abs(value) != 1) + [lam if power == 1 else f"{lam}{raised}{power}"] * (power != 0)
    return ("- " if value < 0 else "+ ") + times.join([*parts, name])


def _sum(form: Form, names: list[str], python: bool) -> str:
    terms = (_term(value, power, names[row], python) for (row, power), value in sorted(form.items()))
    text = " ".join(terms) or _term(Fraction(0), 0, names[0], python)
    return text[2:] if text[0] == "+" else "-" + text[2:]


def _assignments(scheme: Scheme, tensor: Tensor, product: str, python: bool) -> list[str]:
    """One line for each product, whose two operands fill the template `product`, and one for each output."""
    a, b, c = tensor.names
    p = [f"p{r + 1}" for r in range(scheme.rank)]
    lines = [
        f"{name} = " + product.format(_sum(u, a, python), _sum(v, b, python))
        for name, u, v in zip(p, scheme.u, scheme.v, strict=True)
    ]
    for output, name in enumerate(c):
        form = {(r, power): x for r, w in enumerate(scheme.w) for (row, power), x in w.items() if row == output}
        lines.append(f"{name} = {_sum(form, p, python)}")
    return lines


def _nested(names: list[str], columns: int) -> str:
    rows = (", ".join(names[start : start + columns]) for start in range(0, len(names), columns))
    return "[[" + "], [".join(rows) + "]]"


def to_formulas(scheme: Scheme, tensor: Tensor | None = None) -> str:
    """Lines such as `p1 = (a11 + a22)·(b11 + b22)`, and then `c11 = p1 + p4 - p5 + p7`."""
    verdict = require_proof(scheme, tensor)
    return "\n".join([f"# {verdict}", *_assignments(scheme, verdict.tensor, "({})·({})", python=False), ""])


def to_numpy(scheme: Scheme, tensor: Tensor | None = None) -> str:
    """A module that needs only NumPy, with `multiply(a, b, levels=1)`, or `apply(a, b)` for a user's tensor."""
    verdict = require_proof(scheme, tensor)
    tensor = verdict.tensor
    uses_lambda = any(power for factor in scheme.factors for form in factor for _, power in form)
    default = float(best_lambda(verdict, 1)) if verdict.difference else 1.0
    lam = f", lam={default!r}" if uses_lambda else ""
    if tensor.product:
        m, k, n = tensor.product
        a, b, c = map(_nested, tensor.names, (k, n, n), strict=False)
        lines = _assignments(scheme, tensor, "multiply({}, {}, levels - 1" + ", lam" * uses_lambda + ")", python=True)
        note = " Raise λ for more than one." if verdict.difference else ""
        function = PRODUCT_FUNCTION.format(lam=lam, note=note, m=m, k=k, n=n, a=a, b=b, c=c, body="\n    ".join(lines))
    else:
        a, b, c = (f"[{', '.join(names)}]" for names in tensor.names)
        lines = _assignments(scheme, tensor, "({}) * ({})", python=True)
        function = MAP_FUNCTION.format(lam=lam, a=a, b=b, c=c, body="\n    ".join(lines))
    return f'"""A scheme {verdict}."""\n\nimport numpy as np\n\n\n{function}'
