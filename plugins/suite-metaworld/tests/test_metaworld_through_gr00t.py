import numpy as np
import pytest
from metaworld.policies import ENV_POLICY_MAP

from support.gr00t_server import Server
from worldforge_host import evaluate


def expert(frames, states, task):
    return [np.clip(ENV_POLICY_MAP[task]().get_action(states[-1].copy()), -1, 1)]


@pytest.mark.filterwarnings("ignore:::metaworld")
def test_gr00t_runs_with_options_alone():
    suite = {"tasks": "reach-v3", "observation": "both", "frame_size": 32, "max_steps": 5}
    options = {f"metaworld-mt10.{key}": value for key, value in suite.items()}
    options |= {"gr00t.host": "127.0.0.1", "gr00t.inputs": {"state.arm": "state"}}
    with Server(3, policy=expert) as server:
        served, in_process = evaluate(
            suite="metaworld-mt10",
            provider=["gr00t", "metaworld-expert"],
            options=options | {"gr00t.port": server.port},
            seeds=[0],
        ).results
    # GR00T's states are float32, and Meta-World's float64.
    assert served.metrics["return"] == pytest.approx(in_process.metrics["return"], rel=1e-5)
    assert [(frames.shape, task) for frames, _, task in server.seen] == [
        ((2, 32, 32, 3), "reach-v3")
    ] * 5
