"""A surrogate as versioned JSON, and as a NumPy function."""

import inspect
import json
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ..utils import UserError, atomic_write
from .domains import Disc, Interval
from .fitting import MAX_PRODUCTS, Fit, Specification
from .functions import Function
from .network import ProductNetwork, evaluate

FORMAT = 1
SHIPPED = Path(__file__).parent / "fitted"
MAX_BYTES = 2**24

_NUMPY_FILE = '''"""Written by matfun surrogate export. It needs only NumPy, and does not check the domain."""

import numpy as np

DESCRIPTION = {description!r}
CENTER = {center!r}
RADIUS = {radius!r}
FACTORS = {factors!r}
OUTPUT = {output!r}


{evaluate}

def surrogate(a):
    """The function of each matrix of a, which has shape (..., n, n)."""
    a = np.asarray(a)
    a = a.astype(np.result_type(a, np.{precision}))
    return evaluate((a - CENTER * np.eye(a.shape[-1], dtype=a.dtype)) / RADIUS, FACTORS, OUTPUT)
'''


def find(name: str | Path) -> Path:
    """The file of that name, or else the shipped surrogate."""
    path = Path(name).expanduser()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.json"))}
    if not path.is_file() and str(name) not in shipped:
        raise UserError(f"{name} is not a file or a shipped surrogate ({', '.join(shipped)})")
    return path if path.is_file() else shipped[str(name)]


def save(fit: Fit, path: Path) -> None:
    specification = fit.specification
    content = {
        "format": FORMAT,
        "function": asdict(specification.function),
        "interval" if isinstance(specification.domain, Interval) else "disc": asdict(specification.domain),
        "tolerance": specification.tolerance,
        "precision": specification.precision,
        "seed": fit.seed,
        "approximation": fit.approximation,
        "rounding": fit.rounding,
        "factors": fit.network.factors.tolist(),
        "output": fit.network.output.tolist(),
    }
    lines = ",\n".join(f" {json.dumps(name)}: {json.dumps(value)}" for name, value in content.items())
    with atomic_write(path) as partial:
        partial.write_text(f"{{\n{lines}\n}}\n")


def load(name: str | Path) -> Fit:
    """The stored error is checked on the stored weights, so a damaged or edited file cannot break the promise."""
    path = find(name)
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is too large to be a surrogate")
    try:
        content = json.loads(path.read_bytes())
        if content["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer matfun; upgrade to read it")
        domain = Interval(**content["interval"]) if "interval" in content else Disc(**content["disc"])
        specification = Specification(
            Function(**content["function"]), domain, content["tolerance"], content["precision"]
        )
        network = ProductNetwork(np.array(content["factors"], float), np.array(content["output"], float))
        fit = Fit(specification, network, float(content["approximation"]), float(content["rounding"]), content["seed"])
        sound = network.products <= 4 * MAX_PRODUCTS and _keeps_its_promise(fit)
    except UserError:
        raise
    except ValueError, TypeError, LookupError, RecursionError:
        raise UserError(f"{path} is damaged, or is not a surrogate") from None
    if not sound:
        raise UserError(f"{path} is damaged: its weights do not have the error that it states; fit it again")
    return fit


@np.errstate(all="ignore")
def _keeps_its_promise(fit: Fit) -> bool:
    targets = fit.specification.targets(256)
    errors = np.abs(fit.network(targets.x) - targets.values) / targets.allowed * fit.specification.tolerance
    starts_with_square = np.array_equal(fit.network.factors[0, :, :3], ProductNetwork.square().factors[0])
    return starts_with_square and bool(errors.max() <= 1.1 * fit.bound)


def numpy_source(fit: Fit) -> str:
    specification = fit.specification
    description = f"{specification.function} on {specification.domain}, with an error of at most {fit.bound:.1e}"
    return _NUMPY_FILE.format(
        description=description,
        center=float(specification.domain.center),
        radius=float(specification.domain.radius),
        factors=fit.network.factors.tolist(),
        output=fit.network.output.tolist(),
        evaluate=re.sub(r" +# .*", "", inspect.getsource(evaluate)),
        precision=specification.precision,
    )
