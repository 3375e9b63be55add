"""An operation that the host does not know, added with one entry; a provider and a suite for it."""

from worldforge_host import (
    EvaluationScenario,
    EvaluationSuite,
    ProviderProfileSpec,
    WorldForgeError,
)
from worldforge_host.core import checks
from worldforge_host.providers.operations import OPERATIONS
from worldforge_host.providers.requests import BadRequest, Operation


class Double(Operation):
    name = method = "double"
    capability = "predict"

    def checked(self, number):
        return {"number": checks.number(number, "number")}

    def accept(self, returned):
        return checks.number(returned, "the result")

    def encode(self, result):
        return {"doubled": result}

    def decode(self, response, payload):
        return response["doubled"]

    def example(self, provider, inputs):
        return {"number": 21.0}

    def bad_request(self, arguments):
        return BadRequest({"number": -1.0}, "a negative number")


DOUBLE = OPERATIONS["double"] = Double()


class Doubler:
    name = "doubler"
    profile = ProviderProfileSpec(is_local=True, deterministic=True)

    def __init__(self, error: float = 0.0):
        self._error = error

    def double(self, number):
        if number < 0:
            raise WorldForgeError("the number must not be negative")
        return 2 * number + self._error


def doubling(tolerance: float = 0.5):
    def evaluate(context):
        doubled = context.forge.session.call(context.provider, DOUBLE.request(number=4))
        is_right = abs(doubled - 8) <= tolerance
        return context.outcome(score=float(is_right), passed=is_right, metrics={"doubled": doubled})

    return EvaluationSuite("Doubling", [EvaluationScenario("four", "", [], evaluate)])
