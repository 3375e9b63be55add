"""Logs the inputs that a provider or suite first opens after its run has begun."""

import sys

from event_store import EventBuffer
from worldforge_host.core.errors import InputChangedError
from worldforge_host.log.events import InputsObserved
from worldforge_host.log.local import LOCAL, salted
from worldforge_host.log.origins import Observed
from worldforge_host.plugins.inputs import Inputs
from worldforge_host.portable.libraries import imported_versions


class LateInputs:
    """`found` is all that it has logged.

    A run's header lists the packages that its own process had imported by then, but not a worker's.
    """

    def __init__(self, *, is_worker: bool = False) -> None:
        self._packages = set() if is_worker else set(imported_versions())
        self._module_count = 0 if is_worker else len(sys.modules)
        self.found = Observed()

    def log(self, events: EventBuffer, provider: str | None, inputs: Inputs) -> None:
        """Append what is new, for a provider or else the suite. Raise if an input has changed."""
        try:
            new = inputs.take_new()
        except InputChangedError as error:
            owner = f"the provider {provider!r}" if provider else "the suite"
            raise InputChangedError(f"{owner} cannot go on: {error}") from None
        packages = self._new_packages()
        if new.files or new.modules or new.imports or new.outputs or packages:
            self.found.extend(new)
            paths = {"paths": list(map(list, new.paths.items()))}
            InputsObserved(
                provider=provider,
                files=new.files,
                modules=new.modules,
                imports=new.imports,
                outputs=new.outputs,
                packages=packages,
            ).append_to(events, {LOCAL: events.put(salted(paths))} if new.paths else {})

    def _new_packages(self) -> list[str]:
        if self._module_count == len(sys.modules):
            return []
        self._module_count = len(sys.modules)
        new = [package for package in imported_versions() if package not in self._packages]
        self._packages.update(new)
        return new
