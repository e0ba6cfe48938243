"""Changes to how Numba compiles and caches the kernels, which shorten every start.

They rest on Numba's internals, and apply only while one of the toolkit's own kernels is compiled.
"""

import contextlib
import functools
import types
from pathlib import Path
from typing import Any

from numba.core import caching, codegen, compiler
from numba.core.runtime import rtsys

_WRAPPER = "_ZN7cpython"  # how the name of a function that Python can call begins
_PACKAGES_WITH_KERNELS = "handcrafted", "kernels", "matching", "preprocessing", "subspace"


class Cache(caching.FunctionCache):
    """Numba's disk cache. A damaged file or a full disk only causes recompiling."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, but a kernel holds code from others too.
        stamp = self._impl.locator.get_source_stamp(), _last_change()
        self._cache_file = _Files(self._cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import all that it needs for compiling, which takes much longer.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # unpickling a damaged file can raise any error
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk: the compiled kernel works all the same
            super().save_overload(sig, data)


class _Files(caching.IndexDataCacheFile):
    """Labels each file of code with what it was compiled for.

    The index is written first, so after a kill or a race it may point to a file of other code.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (key, self._source_stamp, data))

    def load(self, key: Any) -> Any:
        *label, data = super().load(key) or [None]
        return data if label == [key, self._source_stamp] else None


@functools.cache
def _last_change() -> float:
    folders = (Path(__file__).parents[1] / name for name in _PACKAGES_WITH_KERNELS)
    return max(file.stat().st_mtime for folder in folders for file in folder.glob("*.py"))


class Compiler(compiler.Compiler):
    """Compiles a kernel, and all that it calls, into libraries of the class `_Library`."""

    def compile_extra(self, func: Any) -> Any:
        generator = self.state.targetctx.codegen()
        usual, generator._library_class = generator._library_class, _Library
        try:
            compiled = super().compile_extra(func)
        finally:
            generator._library_class = usual
        result = self.state.targetctx.data_model_manager[compiled.signature.return_type]
        if result.contains_nrt_meminfo() and not self.state.flags.nrt:
            # The caller would release a reference that this function has not counted.
            raise TypeError(f"{func.__name__} is inline, so it cannot return an array.")
        return compiled


class _Library(codegen.JITCodeLibrary):
    """The code of one function. It is optimised and assembled only if Python can call it.

    Any other function is copied into its callers, and goes through both steps as part of them.
    """

    def _is_called_from_python(self) -> bool:
        return any(each.name.startswith(_WRAPPER) for each in self._final_module.functions)

    def _optimize_functions(self, ll_module: Any) -> None:
        # Numba would set up its passes for each function that is only declared, too.
        ll_module.data_layout = self._codegen._data_layout
        defined = [each for each in ll_module.functions if not each.is_declaration]
        super()._optimize_functions(types.SimpleNamespace(functions=defined))

    def _optimize_final_module(self) -> None:
        if self._is_called_from_python():
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        if not self._is_called_from_python():
            self._finalized = True
            self._get_module_for_linking()  # which keeps a copy for the callers
            for function in self.get_defined_functions():
                function.linkage = "available_externally"
        super()._finalize_final_module()
