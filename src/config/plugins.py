"""Loading the user's own files, which register operations, families, encodings, models and environments."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ..utils import UserError

PACKAGE = __name__.partition(".")[0]  # matfun when installed, src in a checkout


class _CheckoutAlias(MetaPathFinder, Loader):
    """Makes `import matfun` give the running package. A second copy of it would have registries of its own."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.partition(".")[0] == "matfun" else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.replace("matfun", PACKAGE, 1))


_ALIAS = _CheckoutAlias()


def answer_to_matfun() -> None:
    if PACKAGE != "matfun" and _ALIAS not in sys.meta_path:
        sys.meta_path.insert(0, _ALIAS)


def _is_file(plugin: str) -> bool:
    return plugin.endswith(".py")


def _split(plugins: str) -> list[str]:
    names = filter(None, plugins.split(","))
    return [str(Path(name).expanduser().resolve()) if _is_file(name) else name for name in names]


def absolute_plugins(plugins: str) -> str:
    """The comma list, in a form that a worker in any folder can load."""
    return ",".join(_split(plugins))


def _module_name(plugin: str) -> str:
    """A file's own name could hide an installed module, or another plug-in of that name."""
    return f"matfun_plugin_{hashlib.sha256(plugin.encode()).hexdigest()[:12]}" if _is_file(plugin) else plugin


def _run_file(path: str) -> None:
    spec = importlib.util.spec_from_file_location(_module_name(path), path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise


def load_plugins(plugins: str) -> None:
    """Run each file or module of a comma list, once. Only ever call this with what the user has just given."""
    for plugin in _split(plugins):
        answer_to_matfun()
        if _module_name(plugin) in sys.modules:
            continue
        if _is_file(plugin):
            if not Path(plugin).is_file():
                raise UserError(f"--plugin {plugin}: there is no such file")
            _run_file(plugin)
        elif all(map(str.isidentifier, plugin.split("."))):
            try:
                importlib.import_module(plugin)
            except ModuleNotFoundError as error:
                raise UserError(f"--plugin {plugin}: {error}") from None
        else:
            raise UserError(f"--plugin takes a .py file or the name of a module, not {plugin!r}")


@contextmanager
def naming_plugins(recorded: str) -> Iterator[None]:
    """Opening a run never loads the plug-ins that it records, so an error in the block names the flag to pass."""
    try:
        yield
    except UserError as error:
        if all(_module_name(plugin) in sys.modules for plugin in _split(recorded)):
            raise
        raise UserError(f"this run was made with a plug-in, so pass --plugin {recorded} ({error})") from None
