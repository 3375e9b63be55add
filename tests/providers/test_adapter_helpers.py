from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from support.commands import wf
from worldforge_host import BaseProvider, WorldForgeError, checked_array

NEEDY = """
    from worldforge_host import BaseProvider, ProviderCapabilities

    class Needy(BaseProvider):
        required_packages = {"numpy": "numpy", "absent_runtime": "absent-runtime"}
        configuration_hint = "--option needy.path=PATH"

        def __init__(self, path: str = ""):
            super().__init__("needy", capabilities=ProviderCapabilities(embed=True))
            self.configured = lambda: bool(path)
"""


@given(arrays("float32", array_shapes(), elements={"allow_nan": False, "allow_infinity": False}))
def test_lists_and_arrays_give_the_same_copy(array):
    for value in (array, array.astype("float64"), array.tolist()):
        checked = checked_array(value, "a", ("first", *array.shape[1:]))
        assert (checked.dtype, checked.tolist()) == (np.float32, array.tolist())
        assert not np.shares_memory(checked, array)


@pytest.mark.parametrize(
    ("value", "dtype", "complaint"),
    [
        ([[1], [2, 3]], "float32", "no regular array"),
        (["1", "2"], "float32", "not <U1"),
        ([True, False], "float32", "not bool"),
        ([], "float32", r"with \(0\)"),
        (np.array([1, 2]), "float32", "not int64"),
        ([1e39], "float32", "must be from"),
        ([0.5], "uint8", "not float64"),
        ([256], "uint8", "from 0 to 255"),
    ],
)
def test_nothing_is_coerced(value, dtype, complaint):
    with pytest.raises(WorldForgeError, match=complaint):
        checked_array(value, "a", ("n",), dtype=dtype)


def test_a_missing_runtime_and_setting_are_both_named(site):
    site.install("needy", NEEDY, providers={"needy": "Needy"})
    unset = wf("benchmark", "--provider", "needy", expect=2).errors
    assert (
        "not configured: needs --option needy.path=PATH; needs `pip install absent-runtime`"
        in unset
    )
    broken = wf("benchmark", "--provider", "needy", "--option", "needy.path=a", expect=2).errors
    assert "broken: needs `pip install absent-runtime`" in broken


def test_the_versions_of_required_packages_are_the_default_manifest():
    class Numeric(BaseProvider):
        required_packages: ClassVar = {"numpy": "numpy"}

    assert Numeric("numeric").runtime_manifest() == {"versions": {"numpy": np.__version__}}
