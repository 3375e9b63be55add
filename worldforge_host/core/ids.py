"""Random ids. Inside an episode they derive from its seed, so that runs are reproducible."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import sha256

_derived: ContextVar[Iterator[str] | None] = ContextVar("derived_ids", default=None)
RUN_ID = re.compile(r"[0-9]{8}T[0-9]{6}Z-[0-9a-f]{8}")
GENERATED_ID = re.compile(r"\b(?:obj|world)_[0-9a-f]{12}\b")


def new_id(prefix: str) -> str:
    derived = _derived.get()
    return f"{prefix}_{next(derived) if derived else os.urandom(6).hex()}"


@contextmanager
def ids_derived_from(seed: int) -> Iterator[None]:
    def suffix(index: int) -> str:
        return sha256(f"{seed}:{index}".encode()).hexdigest()[:12]

    token = _derived.set(map(suffix, itertools.count()))
    try:
        yield
    finally:
        _derived.reset(token)
