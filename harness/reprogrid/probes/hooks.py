"""Ways to step into a program's import of its SDK, and into its calls."""

import sys
from contextlib import suppress
from types import MethodType

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class Wrapped:
    """Stands for a function or a method, also to code that inspects it."""

    def __init__(self, function: "Any", call: "Callable[..., Any]") -> None:
        self.__wrapped__, self._call = function, call

    def __call__(*arguments: "Any", **keywords: "Any") -> "Any":  # a keyword may have any name
        return arguments[0]._call(arguments[0].__wrapped__, arguments[1:], keywords)

    def __get__(self, instance: "Any", _: "Any" = None) -> "Any":
        return self if instance is None else MethodType(self, instance)

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.__wrapped__, name)


class AroundImport:
    """Leaves finding and loading to the others."""

    def __init__(self, module: str, before: "Callable[[], None]", after: "Callable[[], None]") -> None:
        self.module, self.before, self.after = module, before, after
        self._is_asking = False  # another such hook on the same module asks this one in turn

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if name != self.module or self._is_asking:
            return None
        others = [each for each in sys.meta_path if each is not self and hasattr(each, "find_spec")]
        self._is_asking = True
        try:
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        finally:
            self._is_asking = False
        loader = spec and spec.loader  # type: Any
        if hasattr(loader, "exec_module"):
            create, execute = loader.create_module, loader.exec_module

            def create_module(spec: "Any") -> "Any":
                if self in sys.meta_path:
                    sys.meta_path.remove(self)  # cv2 imports itself a second time
                self.before()
                return create(spec)

            def exec_module(module: "Any") -> None:
                execute(module)
                self.after()

            loader.create_module, loader.exec_module = create_module, exec_module
        return spec


def after_import(module: str, use: "Callable[[Any], Any]") -> None:
    """At once, if it has been imported. A release that `use` does not fit is left as it is."""

    def after() -> None:
        with suppress(Exception):
            use(sys.modules[module])

    if module in sys.modules:
        after()
    else:
        sys.meta_path.insert(0, AroundImport(module, lambda: None, after))
