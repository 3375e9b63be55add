"""ONNX Runtime opens a model's external weights in native code. A change to them is noticed."""

from pathlib import Path

import numpy as np

from support.commands import cut_short, wf

POLICY = """
import onnxruntime

class Net:
    def __init__(self, checkpoint: str):
        self.session = onnxruntime.InferenceSession(checkpoint)

    def act(self, observation):
        return self.session.run(None, {"x": observation[2:]})[0]
"""
PENDULUM = ("eval", "--env=Pendulum-v1", "--policy=net.py:Net", "--episodes=2")


def message(**fields):
    """Encode a short protobuf message. The keyword `f7` gives the values of field 7."""
    encoded = b""
    for name, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            tag = int(name[1:]) << 3
            is_number = isinstance(value, int)
            encoded += bytes([tag, value]) if is_number else bytes([tag | 2, len(value)]) + value
    return encoded


def save_model(gain):
    """Write the graph of `y = x * w`, and `w` in a file beside it."""
    floats = message(f1=message(f1=1))
    graph = message(
        f1=message(f1=[b"x", b"w"], f2=b"y", f4=b"Mul"),
        f2=b"g",
        f5=message(f1=1, f2=1, f8=b"w", f13=message(f1=b"location", f2=b"w.bin"), f14=1),
        f11=message(f1=b"x", f2=floats),
        f12=message(f1=b"y", f2=floats),
    )
    Path("net.py").write_text(POLICY)
    Path("1.onnx").write_bytes(message(f1=8, f7=graph, f8=message(f2=13)))
    np.float32([gain]).tofile("w.bin")


def test_a_resume_is_refused():
    save_model(0.1)
    cut_short(*PENDULUM, "--option=Net.checkpoint=1.onnx", last_seq=210)
    save_model(0.2)
    assert "the provider 'Net' has changed" in wf("resume", "latest", expect=2).errors
    save_model(0.1)
    wf("resume", "latest")


def test_a_sweep_evaluates_the_checkpoint_again():
    sweep = (*PENDULUM, "--checkpoints={step}.onnx")
    save_model(0.1)
    first = wf(*sweep).text
    assert "skipped" in wf(*sweep).errors
    save_model(0.2)
    assert wf(*sweep).text != first
