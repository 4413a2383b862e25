"""Classes from outside the package, which a recipe names as ``module:Class``.

The module's source travels with the run, and every process runs those very bytes. An ordinary import could give a
worker, or a caller who has edited the file since, other code than the fingerprint covers.
"""

import hashlib
import importlib
import importlib.util
import linecache
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from ttsray.core.errors import UsageError


@dataclass(frozen=True)
class StepModule:
    module: str
    package: str
    path: str
    code: bytes
    folder: str
    """The working directory, where the module's own imports are looked for too."""

    def run(self) -> ModuleType:
        """Under a name of its own, so that the caller's import of the same module is left alone."""
        name = f"{self.module}@{hashlib.sha256(os.fsencode(self.path) + self.code).hexdigest()[:12]}"
        if name not in sys.modules:
            _search(self.folder)
            lines = importlib.util.decode_source(self.code).splitlines(keepends=True)
            linecache.cache[self.path] = len(self.code), None, lines, self.path  # for tracebacks on other nodes
            module = sys.modules[name] = ModuleType(name)
            vars(module).update(__file__=self.path, __package__=self.package, __source__=self.code)
            if Path(self.path).stem == "__init__":
                module.__path__ = [os.path.dirname(self.path)]
            try:
                exec(compile(self.code, self.path, "exec"), vars(module))
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


def find_class(module: str, name: str) -> tuple[StepModule, str]:
    """The source that defines the class, and its name there."""
    source = _find_source(module)
    found: Any = getattr(source.run(), name, None)
    if not isinstance(found, type):
        raise UsageError(f"{source.path} has no class {name}.")
    if found.__module__ != source.run().__name__ and not is_built_in(found):  # the module only imports it
        return _find_source(found.__module__), found.__name__
    return source, name


def code_hashes(cls: type, base: type) -> list[str]:
    """Of the files that define a class and those of its bases that come from outside the package."""
    classes = [own for own in cls.__mro__ if own not in base.__mro__ and not is_built_in(own)]
    hashes = []
    for module in dict.fromkeys(sys.modules[own.__module__] for own in classes):
        if path := getattr(module, "__file__", None):
            code = vars(module).get("__source__") or Path(path).read_bytes()
            hashes.append(hashlib.sha256(code.replace(b"\r\n", b"\n")).hexdigest())
    return hashes


def is_built_in(cls: type) -> bool:
    return cls.__module__.startswith("ttsray.")


def _find_source(module: str) -> StepModule:
    folder = os.getcwd()
    _search(folder)
    importlib.invalidate_caches()
    try:
        spec = None if module == "__main__" else importlib.util.find_spec(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        spec = None
    if not (spec and spec.origin and spec.origin.endswith(".py")):
        file = f"{module.replace('.', '/')}.py"
        raise UsageError(f"There is no {file} in {folder}, and no such module is installed.")
    return StepModule(module, spec.parent or "", spec.origin, Path(spec.origin).read_bytes(), folder)


def _search(folder: str) -> None:
    """As ``python -m`` does. An installed command does not look in the working directory by itself."""
    if sys.path[:1] != [folder]:
        sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
