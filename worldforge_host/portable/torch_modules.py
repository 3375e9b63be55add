"""Runs a provider's torch modules in eval mode, and gives them back as they were.

The host never imports torch. Nothing here does any work until a provider has imported it.
"""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import cache, partial
from types import FunctionType
from typing import Any, Protocol

from worldforge_host.core.errors import ProviderError
from worldforge_host.portable.torch_search import names_in, reachable_modules

# Within a checked call, the layers that it has tried to run in training mode.
_refused: ContextVar[list[str] | None] = ContextVar("layers_in_training_mode", default=None)


class ModuleOwner(Protocol):
    target: Any

    @property
    def keeps_training_mode(self) -> bool: ...

    @property
    def owns_its_modules(self) -> bool: ...


class EvalMode(ExitStack):
    """The modules of one run's providers. Closing it restores them.

    `keeps_values` also restores weights and buffers, which takes a copy of them in main memory.
    `checks_layers` refuses layers that run in training mode, which adds time to every layer's call.
    """

    def __init__(self, *, keeps_values: bool, checks_layers: bool) -> None:
        super().__init__()
        self._keeps_values, self.checks_layers = keeps_values, checks_layers
        self._searched: set[tuple[ModuleOwner, str]] = set()
        self._modules: dict[int, Any] = {}
        self._in_training: dict[int, Any] = {}
        self._is_eval = self._has_hook = False
        self._lock = threading.Lock()

    def guarded(
        self, instance: ModuleOwner, call: Callable[[], object], stage: str
    ) -> Callable[[], object]:
        """Get the modules ready for `call`, and return what to call in its place."""
        if instance.owns_its_modules:
            return call
        if "torch" not in sys.modules:
            return partial(self._watching_for_torch, instance, call) if self.checks_layers else call
        self.switch(instance, stage)
        if self.checks_layers and not instance.keeps_training_mode:
            self._add_hook()
            return partial(_checked, call)
        return call

    def switch(self, instance: ModuleOwner, stage: str) -> None:
        """Set the mode. Search for modules once per `stage`, as a `reset` may load them."""
        if "torch" not in sys.modules or instance.owns_its_modules:
            return
        is_eval = not instance.keeps_training_mode
        if (instance, stage) not in self._searched or is_eval != self._is_eval:
            with self._lock:
                if (instance, stage) not in self._searched:
                    self._track_modules(reachable_modules(instance.target, sys.modules["torch"]))
                self._set_mode(is_eval=is_eval)
                self._searched.add((instance, stage))

    def _watching_for_torch(self, instance: ModuleOwner, call: Callable[[], object]) -> object:
        """A call that first imports torch runs unchecked, so look at its modules afterwards."""
        returned = call()
        if "torch" in sys.modules and not instance.keeps_training_mode:
            found = reachable_modules(instance.target, sys.modules["torch"])
            # A reset returns nothing, and the next call finds the modules in time.
            if returned is not None and (layers := list(filter(_acts_as_in_training, found))):
                raise _refusal(type(layers[0]).__name__)
        return returned

    def _track_modules(self, found: list[Any]) -> None:
        new = {id(module): module for module in found if id(module) not in self._modules}
        if not new:
            return
        self._set_mode(is_eval=False)
        self._modules |= new
        self._in_training |= {
            key: one for key, one in new.items() if getattr(one, "training", False)
        }
        if self._keeps_values:
            for module in new.values():
                self._keep_values(module)
        # Modes come back first, as `train()` may change weights, such as by unmerging them.
        self.callback(self._restore_modes)

    def _set_mode(self, *, is_eval: bool) -> None:
        if is_eval == self._is_eval:
            return
        if not is_eval:
            self._restore_modes()
            return
        self._is_eval = True
        for module in self._in_training.values():
            _switch(module, is_training=False)

    def _restore_modes(self) -> None:
        self._is_eval = False
        # Switching a module switches those inside it, so the flags are set once more at the end.
        for key, module in self._modules.items():
            _switch(module, is_training=key in self._in_training)
        for key, module in self._modules.items():
            if hasattr(module, "training"):
                module.training = key in self._in_training

    def _keep_values(self, module: Any) -> None:
        torch = sys.modules["torch"]
        for slots in (module._parameters, module._buffers):
            for name, tensor in list(slots.items()):
                self.callback(slots.__setitem__, name, tensor)
                if tensor is None or torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
                    continue
                data, gradient = tensor.data, tensor.grad if tensor.is_leaf else None
                self.callback(_restore, tensor, data, data.to("cpu", copy=True), gradient)
                if gradient is not None:  # Or `backward()` would add to the caller's in place.
                    tensor.grad = None

    def _add_hook(self) -> None:
        if not self._has_hook:
            self._has_hook = True
            hooks = sys.modules["torch"].nn.modules.module
            self.callback(hooks.register_module_forward_pre_hook(_check_layer).remove)
            self.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "Using `torch.compile.*global hooks")


def _switch(module: Any, *, is_training: bool) -> None:
    """Go through `train()`, which a module may override. A frozen script has no mode."""
    if getattr(module, "training", is_training) != is_training:
        try:
            module.train(is_training)
        except NotImplementedError:  # An exported graph has its mode built in.
            module.training = is_training


def _restore(tensor: Any, data: Any, copy: Any, gradient: Any) -> None:
    """Write through `data`, so that a graph that the caller still holds stays valid."""
    with sys.modules["torch"].inference_mode(tensor.is_inference()):
        if _has_changed(data, copy):
            (data if data.shape == copy.shape else data.resize_(copy.shape)).copy_(copy)
        tensor.data = data
    if tensor.is_leaf:
        tensor.grad = gradient


def _has_changed(data: Any, copy: Any) -> bool:
    with suppress(NotImplementedError):  # Sparse tensors cannot be compared.
        return not data.cpu().equal(copy)
    return True


def _checked(call: Callable[[], object]) -> object:
    layers: list[str] = []
    token = _refused.set(layers)
    try:
        returned = call()
    finally:
        _refused.reset(token)
    if layers:  # The provider has caught the error.
        raise _refusal(layers[0])
    return returned


def _check_layer(module: Any, inputs: object) -> None:
    # The compiler would trace this function into the graph.
    if sys.modules["torch"].compiler.is_compiling():
        return
    if (layers := _refused.get()) is not None and _acts_as_in_training(module):
        layers.append(type(module).__name__)
        raise _refusal(layers[-1])


def _acts_as_in_training(module: Any) -> bool:
    kind: type = type(module)
    if not (getattr(module, "training", False) and _reads_its_mode(kind)):
        return False
    is_of_torch = kind.__module__.startswith("torch.nn.")
    return not (is_of_torch and getattr(module, "p", getattr(module, "dropout", None)) == 0)


@cache
def _reads_its_mode(kind: type) -> bool:
    """Tell whether a layer's code reads `training`, as Dropout's does and Linear's does not."""
    torch = sys.modules["torch"]
    return issubclass(kind, torch.jit.ScriptModule) or any(
        "training" in names_in(member.__code__)
        for base in kind.__mro__
        if base is not torch.nn.Module
        for name, member in vars(base).items()
        if isinstance(member, FunctionType) and name not in ("__init__", "train", "eval")
    )


def _refusal(layer: str) -> ProviderError:
    return ProviderError(
        f"{layer} ran in training mode, where the host could not switch it. Call eval() on the "
        "module once it is built. If training mode is meant, give the policy or model the "
        "attribute `keeps_training_mode = True`"
    )
