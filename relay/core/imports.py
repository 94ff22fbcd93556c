"""Loads a function that an option names."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from relay.core.errors import BadInput


def load_function(name: str, flag: str) -> Callable[..., Any]:
    # A console script, unlike `python -m`, does not look in the current directory.
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(name)
    except Exception as error:
        raise BadInput(
            f"{flag} {name} cannot be loaded: {type(error).__name__}: {error}. "
            "Write it as module:function, with the module installed or in the current directory."
        ) from None
    if not callable(function):
        raise BadInput(f"{flag} {name} is not a function. Write it as module:function.")
    return function
