"""Runs the evaluators of a wave as coroutines, so that their episodes can share calls.

An evaluator is a plain function. Each gets a greenlet, and not a thread, because simulators tie
their graphics to the thread that made them.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from worldforge_host.portable.generators import OwnRandomState, preserving_rng_state

T = TypeVar("T")


def wait_for_the_others(request: object) -> None:
    """Within a task of `run_side_by_side`: hand over a request, and return once it is served."""
    getcurrent().parent.switch(request)


def run_side_by_side(
    tasks: Sequence[tuple[Callable[[], T], OwnRandomState]], serve: Callable[[list[Any]], None]
) -> list[T]:
    """Run each task until it waits, `serve` all their requests at once, and so on until all end."""
    running = {greenlet(task): state for task, state in tasks}
    for task in running:
        task.gr_context = copy_context()
    latest: dict[greenlet, Any] = {}
    try:
        while True:
            with preserving_rng_state():
                for task in [task for task in running if not task.dead]:
                    with running[task]:
                        latest[task] = task.switch()
            if not (requests := [request for task, request in latest.items() if not task.dead]):
                return list(latest.values())
            serve(requests)
    except BaseException as error:
        for task in filter(None, reversed(running)):  # Let those that wait clean up.
            with suppress(BaseException):
                task.throw(error)
        raise
