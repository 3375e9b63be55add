"""Registers the executor `dask`. Every run imports this module, so Dask is only named here."""

from collections.abc import Callable

from worldforge_host import hookimpl

__all__ = ["register_executors"]


@hookimpl
def register_executors(register: Callable[[str, object], None]) -> None:
    register("dask", "worldforge_dask.executor:dask_executor")
