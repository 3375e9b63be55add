"""Tensors as the arguments of a call: accepted, recorded as they were, and sent again as such."""

import numpy as np
import pytest

import torch
from support import asking
from support.commands import new_run, wf
from worldforge_host import checked_array

SUITE = ("--suite", f"{asking.__file__}:tensors")
DESCRIBER = ("--provider", f"{asking.__file__}:Describer")


def test_tensors_match_only_themselves_and_drift_sends_them_with_their_dtype():
    run_id = new_run("eval", *SUITE, *DESCRIBER, "--check")
    wf("drift", run_id, *DESCRIBER, "--check")
    wf("rescore", run_id, *SUITE, "--check")
    other = ("--option", "tensors.other=true", "--format", "json")
    results = wf("rescore", run_id, *SUITE, *other, expect=3).json["results"]
    assert ["its request differs" in result["error"] for result in results] == [True] * 5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn])
def test_a_narrow_float_in_a_graph_becomes_an_array(dtype):
    tensor = (torch.tensor([0.5, -3.0], requires_grad=True) * 1).to(dtype)
    assert np.array_equal(checked_array(tensor, "state", (2,)), [0.5, -3.0])
