"""Any edit that can change a user's templates must change the digest of their code."""

import os
import subprocess
import sys

import pytest

from fvtoolkit.core.code_digest import code_digest

PRELUDE = "import dataclasses, functools, types\nimport numpy as np\n"
# Each defines `f`, and has a number in the place of the question mark.
CODE = {
    "constant": "def f(x): return x + ?",
    "dictionary": "P = {'gain': [?]}\ndef f(x): return x * P['gain'][0]",
    "set": "P = {'a', 'b', 'c', ?}\ndef f(x): return x in P or x in {'d', 'e', 'g'}",
    "comprehension": "G = ?\ndef f(x): return [each * G for each in x]",
    "keyword": "def f(x, *, gain=?): return x * gain",
    "array": "K = np.full(9999, ?)\ndef f(x): return x * K",
    "namespace": "P = types.SimpleNamespace(gain=?)\ndef f(x): return x * P.gain",
    "object": "class C:\n def __call__(self, x): return x * self.gain\nf = C()\nf.gain = ?",
    "bound method": "class C:\n def m(self, x): return x * ?\nf = C().m",
    "base class": "class B:\n gain = ?\nclass f(B): pass",
    "constructor": "class C:\n def __init__(self): self.gain = ?\ndef f(x): return x * C().gain",
    "many paths": "".join(f"def {g}{n}(): a{n + 1}(b{n + 1})\n" for n in range(40) for g in "ab")
    + "b40 = ?\nf = a0",
    "helper class": "class Wavelet:\n family = ?\ndef f(x): return x * Wavelet.family",
    "property": "class f:\n @property\n def gain(self): return ?",
    "static method": "class f:\n @staticmethod\n def gain(): return ?",
    "cached helper": "@functools.cache\ndef g(): return ?\ndef f(x): return x * g()",
    "recursion": "def g(x): return f(x - ?)\ndef f(x): return x and g(x)",
    "deep helper": "".join(f"def g{n}(): return g{n + 1}()\n" for n in range(9)) + "g9 = ?\nf = g0",
    "neighbour": "m = types.ModuleType('near')\nm.gain = ?\ndef f(x): return x * m.gain",
}


def digest(code, number):
    exec(PRELUDE + code.replace("?", str(number)), defined := {"__name__": "mine"})
    return code_digest(defined["f"])


@pytest.mark.parametrize("code", CODE.values(), ids=CODE)
def test_an_edit_changes_the_digest_and_a_comment_does_not(code):
    assert digest(code, 2) == digest(f"# A remark.\nunused = 1\n{code}", 2) != digest(code, 3)


def test_the_digest_is_the_same_in_every_process():
    script = f"exec(open({__file__!r}).read()); print([digest(each, 2) for each in CODE.values()])"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str([digest(each, 2) for each in CODE.values()])
