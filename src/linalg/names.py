"""Looking up the names that users type."""

from collections.abc import Iterable
from difflib import get_close_matches

from ..utils import UserError


def require_known(flag: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not known, with the closest one and the full list."""
    names = list(known)
    if name not in names:
        close = [other for other in names if name and other.startswith((name, f"matrix_{name}"))]
        close = close or get_close_matches(name, names, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise UserError(f"unknown --{flag} {name!r}.{hint} Choose from: {', '.join(names)}")
