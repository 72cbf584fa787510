"""Stands in for SGLang's GPU kernels, which it imports even on a CPU.

Every function raises, so a server that answers has used none of them.
"""

from collections.abc import Callable
from typing import NoReturn


def __getattr__(name: str) -> Callable[..., NoReturn]:
    if name.startswith("__"):
        raise AttributeError(name)

    def missing_kernel(*_args: object, **_kwargs: object) -> NoReturn:
        raise RuntimeError(f"SGLang called the kernel {name}, which has no build for a CPU")

    return missing_kernel
