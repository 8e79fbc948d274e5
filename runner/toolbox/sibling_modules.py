"""The modules beside a tool file: importing them apart from other folders', and naming them."""

import ast
import builtins
import importlib
import itertools
import pkgutil
import site
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader, SourcelessFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_PREFIX = "runner_tools_"
_numbers = itertools.count()


class SiblingImporter:
    """One version of a folder's code, imported as a package with a name of its own.

    Its modules get their own `__import__`, so `import helper` means this folder's helper, even in
    a process that has loaded another. The folder stays off `sys.path`: it may be the workspace,
    where the model could plant a module under a name that some library tries to import.
    """

    def __init__(self) -> None:
        spec = ModuleSpec(f"{_PREFIX}{next(_numbers)}", None, is_package=True)
        self._package = sys.modules[spec.name] = module_from_spec(spec)
        self._names: set[str] = set()
        self._sources: dict[Path, bytes] = {}
        self._loaded: dict[Path, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}
        self._importlib = ModuleType("importlib")
        vars(self._importlib).update(
            __getattr__=lambda name: getattr(importlib, name), import_module=self._import_module
        )
        sys.meta_path.insert(0, self)

    def is_stale(self) -> bool:
        """Whether a file that was run has changed since."""
        with suppress(OSError):
            return any(path.read_bytes() != was for path, was in list(self._sources.items()))
        return True

    def load(self, path: Path) -> ModuleType:
        """Run a tool file, once. It can import the modules that lie beside it now."""
        if path not in self._loaded:
            importlib.invalidate_caches()
            for root in _roots(path):
                self._package.__path__.append(str(root))
                names = {module.name for module in pkgutil.iter_modules([str(root)])}
                names |= {child.name for child in root.iterdir() if any(child.glob("*.py"))}
                self._names |= {name for name in names if not _is_supplied(name, root)}
            name = f"{self._package.__name__}_{path.stem}"
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(path)
            self.run(module)
            self._loaded[path] = module
        return self._loaded[path]

    def run(self, module: ModuleType) -> None:
        # No bytecode is kept or trusted: unlike the source, it is not guarded from the model.
        path = Path(str(module.__file__))
        source = self._sources[path] = path.read_bytes()
        vars(module)["__builtins__"] = self._builtins
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: object = None
    ) -> ModuleSpec | None:
        if not name.startswith(f"{self._package.__name__}."):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or isinstance(spec.loader, SourcelessFileLoader):
            raise ModuleNotFoundError(f"No module named {name.partition('.')[2]!r}", name=name)
        if isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = self.run  # type: ignore[method-assign]
        return spec

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or top not in self._names:
            module = builtins.__import__(name, globals, locals, fromlist or (), level)
            return self._importlib if module is importlib else module
        own = f"{self._package.__name__}.{name}"
        builtins.__import__(own, fromlist=fromlist or ())
        # For pickle, which looks a class's module up by its plain name. No import here reads this.
        if sys.modules.get(name, self._package).__name__.startswith(_PREFIX):
            sys.modules[name] = sys.modules[own]
        return sys.modules[own if fromlist else f"{self._package.__name__}.{top}"]

    def _import_module(self, name: str, package: str | None = None) -> ModuleType:
        if name.partition(".")[0] in self._names:
            name = f"{self._package.__name__}.{name}"
        return importlib.import_module(name, package)


def imported_modules(tool_file: Path) -> set[Path]:
    """The modules, as paths with no suffix, that a tool file's imports could find in its folder.

    Those that do not exist are included, since one could be made. Nothing is run to find them.
    """
    roots, pending = _roots(tool_file), [tool_file]
    found: set[Path] = set()
    while pending:
        file = pending.pop()
        for level, name in _imports(file):
            parts = name.split(".") if name else []
            for root in file.parents[level - 1 : level] if level else roots:
                if level or (parts and not _is_installed(parts[0])):
                    stems = {root.joinpath(*parts[:end]) for end in range(1, len(parts) + 1)}
                    for stem in stems - found:
                        pending += [Path(f"{stem}.py"), stem / "__init__.py"]
                    found |= stems
    return found


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    for node in _nodes(file):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                yield from ((level, f"{module or ''}.{a.name}".strip(".*")) for a in names)
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                if ast.unparse(function).endswith(("import_module", "__import__")):
                    yield 0, name.strip(".")


def _roots(tool_file: Path) -> list[Path]:
    """A tool file's folder, and those that it names in adding to `sys.path`."""
    roots = [tool_file.parent]
    for node in _nodes(tool_file):
        if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("sys.path."):
            words = [part.value for part in ast.walk(node) if isinstance(part, ast.Constant)]
            folders = (tool_file.parent / word for word in words if isinstance(word, str))
            roots += [folder.resolve() for folder in folders if folder.is_dir()]
    return roots


def _nodes(file: Path) -> Iterator[ast.AST]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        yield from ast.walk(ast.parse(file.read_bytes()))


def _is_installed(name: str) -> bool:
    """No neighbour shadows such a module."""
    if name in sys.stdlib_module_names or name == "runner":
        return True
    spec = PathFinder.find_spec(name, [*site.getsitepackages(), site.getusersitepackages()])
    return spec is not None


def _is_supplied(name: str, root: Path) -> bool:
    """Whether a module is installed, or is one that the calling program has from this folder."""
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    is_callers = module and file and module.__name__ == name and root in Path(file).parents
    return bool(is_callers) or _is_installed(name)
