import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fvtoolkit
from fvtoolkit.kernels.jit import empty, inline, kernel, zeros

PACKAGE = Path(fvtoolkit.__file__).parent
SCRIPT = """
from fvtoolkit.kernels.jit import kernel

@kernel
def double(x):
    return 2 * x

print(double(21), len(double.stats.cache_hits))
"""
SHARING = """
import numba, numpy as np
from fvtoolkit.kernels.jit import kernel

def total(count):
    return np.ones(count).sum()

print(kernel(total)(3), numba.njit(error_model="numpy", fastmath={"contract"})(total)(3))
"""


def run(folder, script=SCRIPT):
    if not (file := folder / "script.py").exists():
        file.write_text(script)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    return subprocess.check_output([sys.executable, file], env=environment, text=True).split()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_that_was_cut_to_nothing_is_made_again(tmp_path, suffix):
    run(tmp_path)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(b"")
    assert [run(tmp_path), run(tmp_path)] == [["42", "0"], ["42", "1"]]


def test_a_change_to_any_file_of_kernels_outdates_the_cache(tmp_path):
    shutil.copytree(PACKAGE, tmp_path / "fvtoolkit", ignore=shutil.ignore_patterns("__pycache__"))
    assert [run(tmp_path), run(tmp_path)] == [["42", "0"], ["42", "1"]]
    os.utime(tmp_path / "fvtoolkit/matching/correlation.py", (2**32, 2**32))
    assert run(tmp_path) == ["42", "0"]


def test_code_that_was_left_from_before_an_edit_is_not_run(tmp_path):
    run(tmp_path)
    (file,) = tmp_path.rglob("*.nbc")
    earlier = file.read_bytes()
    (tmp_path / "script.py").write_text(SCRIPT.replace("2 * x", "10 * x"))
    run(tmp_path)
    file.write_bytes(earlier)  # as if that run had been killed between its two writes
    assert run(tmp_path) == ["210", "0"]


def test_a_program_can_reuse_what_numba_compiled_for_a_kernel(tmp_path):
    assert run(tmp_path, SHARING) == ["3.0", "3.0"]


@pytest.mark.parametrize("shape", [5, (2, 3), (2, 0, 4)])
def test_a_kernel_allocates_as_numpy_does(shape):
    both = kernel(lambda shape: (zeros(shape, np.uint16), empty(shape, np.float32)))
    cleared, other = both(shape)
    np.testing.assert_array_equal(cleared, np.zeros(shape, np.uint16), strict=True)
    assert (other.shape, other.dtype) == (cleared.shape, np.float32)


def test_an_inline_function_cannot_return_a_view_whose_reference_nobody_has_counted():
    halves = inline(lambda array: (array[:1], array[1:]))
    with pytest.raises(TypeError, match="cannot return an array"):
        kernel(lambda array: len(halves(array)[0]))(np.ones(2))
