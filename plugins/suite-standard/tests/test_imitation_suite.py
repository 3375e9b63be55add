import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from support.commands import cut_short, wf
from worldforge_host import Action, ActionPolicyResult
from worldforge_suite_standard import ImitationSuite

GAINS = np.array([[1.0, 0.0], [0.5, -2.0], [0.0, 3.0]])
STATES = np.random.default_rng(0).normal(size=(4, 9, 3))
ACTIONS = STATES[:, :-1] @ GAINS
POLICIES = f"""
import numpy as np

def expert(observation):
    return observation @ np.array({GAINS.tolist()})

def idle(observation):
    return np.zeros(2)
"""
COMMAND = ("eval", "--dataset", "data.npz")


@pytest.fixture(autouse=True)
def files(in_a_new_folder):
    np.savez("data.npz", observations=STATES, actions=ACTIONS)
    Path("my.py").write_text(POLICIES)


class Acting:
    name = "policy"

    def __init__(self, act):
        self.act = act


class Selecting:
    name = "policy"

    def __init__(self, chunk_for):
        self._chunk_for = chunk_for

    def select_actions(self, *, info):
        chunk = self._chunk_for(info["observation"])
        return ActionPolicyResult(self.name, [Action.control(list(step)) for step in chunk])


def results_of(forge, policy, episodes=None, **options):
    forge.register(policy)
    suite = ImitationSuite("data.npz", **options)
    return suite.run_report("policy", forge=forge, episodes=episodes).results


def test_errors_are_those_of_each_dimension_beside_the_baseline(forge):
    policy = Acting(lambda observation: observation @ GAINS + [0.5, -2])
    results = results_of(forge, policy, dataset_episodes="3,1")
    for result, number in zip(results, (3, 1), strict=True):
        changes = np.diff(ACTIONS[number], axis=0)
        assert result.metrics == pytest.approx(
            {
                "action_l1": 1.25,
                "action_mse": 2.125,
                "0/action_l1": 0.5,
                "1/action_l1": 2,
                "0/action_mse": 0.25,
                "1/action_mse": 4,
                "copy_action_l1": np.abs(changes).mean(),
                "copy_action_mse": np.square(changes).mean(),
                **{f"{n}/copy_action_l1": np.abs(changes[:, n]).mean() for n in (0, 1)},
                **{f"{n}/copy_action_mse": np.square(changes[:, n]).mean() for n in (0, 1)},
                "dataset_episode": str(number),
                "steps": 8,
                "policy_calls": 8,
            }
        )


def next_three(observation):
    """The recorded actions from this observation on, and nonsense past the episode's end."""
    step = np.flatnonzero((STATES[0] == observation).all(axis=1))[0]
    return np.concatenate([ACTIONS[0], np.full((3, 2), 99)])[step : step + 3]


@pytest.mark.parametrize("kind", [Acting, Selecting])
@pytest.mark.parametrize(
    ("chunk_steps", "calls", "repeated"),
    [
        (None, 3, [0, 0, 2, 2, 2, 5, 5]),
        (2, 4, [0, 1, 1, 3, 3, 5, 5]),
        (1, 8, [0, 1, 2, 3, 4, 5, 6]),
    ],
)
def test_the_baseline_holds_its_action_for_as_long_as_a_chunk_lasts(
    forge, kind, chunk_steps, calls, repeated
):
    (result,) = results_of(forge, kind(next_three), dataset_episodes="0", chunk_steps=chunk_steps)
    assert (result.metrics["action_l1"], result.metrics["policy_calls"]) == (0, calls)
    expected = np.abs(ACTIONS[0, repeated] - ACTIONS[0, 1:]).mean()
    assert result.metrics["copy_action_l1"] == pytest.approx(expected)


def test_discrete_actions_have_an_accuracy_and_do_not_wrap_round(forge):
    np.savez("data.npz", observations=[[0] * 5], actions=np.array([[2, 2, 0, 3]], "u1"))
    (result,) = results_of(forge, Acting(lambda observation: 2))
    assert result.metrics["action_accuracy"] == 0.5
    assert result.metrics["copy_action_accuracy"] == pytest.approx(1 / 3)
    assert result.metrics["action_l1"] == 0.75


def test_logits_are_not_taken_for_a_chunk_of_discrete_actions(forge):
    np.savez("data.npz", observations=[[0] * 5], actions=[[1, 1, 0, 1]])
    (result,) = results_of(forge, Acting(lambda observation: np.array([0.2, 0.8])))
    assert "must be" in result.error


def test_one_step_has_no_baseline(forge):
    np.savez("data.npz", observations=np.zeros((1, 2, 1)), actions=[[0.5]])
    (result,) = results_of(forge, Acting(lambda observation: 0.0))
    assert result.metrics["action_l1"] == 0.5
    assert "copy_action_l1" not in result.metrics


@pytest.mark.parametrize(
    ("answer", "message"), [(0.0, "shape (2,)"), ([0.0], "shape (2,)"), ([0, np.nan], "finite")]
)
def test_a_bad_action_is_an_error_and_is_never_broadcast(forge, answer, message):
    results = results_of(forge, Acting(lambda observation: answer), dataset_episodes="0")
    assert message in results[0].error


def test_a_bad_episode_costs_only_itself(forge):
    actions = ACTIONS.copy()
    actions[1, 4] = np.nan
    np.savez("data.npz", observations=STATES, actions=actions)
    results = results_of(forge, Acting(lambda observation: observation @ GAINS))
    assert [result.error is None for result in results] == [True, False, True, True]
    assert "episode 1 of data.npz has a NaN or an infinity in actions" in results[1].error


@pytest.mark.parametrize("key", ["observations", "actions"])
def test_a_fault_of_the_data_is_not_the_policys(key):
    arrays = {"observations": STATES.copy(), "actions": ACTIONS.copy()}
    arrays[key][1, 4, 0] = np.inf
    np.savez("data.npz", **arrays)
    wf(*COMMAND, "--policy", "my.py:idle", expect=3)
    query = "select payload ->> 'error_source' as source from events where source is not null"
    assert wf("query", query, "--format", "json").json == [{"source": "environment"}]


@pytest.mark.parametrize("flag", [("--episodes", 5), ("--seeds", "0-4")])
def test_more_episodes_than_were_recorded_are_refused_before_any_run(flag):
    errors = wf(*COMMAND, "--policy", "my.py:expert", *flag, expect=2).errors
    assert "has only 4 to run, each once, so it cannot run 5 episodes" in errors


@pytest.mark.slow
def test_the_command_reports_plots_and_rescores():
    policies = ("--policy", "my.py:idle", "--policy", "my.py:expert")
    report = wf(*COMMAND, *policies, "--format", "json").json
    errors = [result["metrics"]["action_l1"] for result in report["results"]]
    assert errors == pytest.approx([*np.abs(ACTIONS).mean(axis=(1, 2)), 0, 0, 0, 0])
    page = wf("replay", "latest", "--format", "html").text
    assert "This is not task success" in page
    assert "Action 1 in recorded episode 0" in page
    again = wf("rescore", "latest", "--format", "json").json
    assert [result["metrics"]["action_l1"] for result in again["results"]] == errors


@pytest.mark.slow
def test_the_reports_command_runs_the_worst_episode_again():
    np.savez("data.npz", observations=STATES, actions=ACTIONS * [[[1]], [[1]], [[9]], [[1]]])
    command = re.search("Rerun: `wf (.*?)`", wf(*COMMAND, "--policy", "my.py:idle").text)[1]
    (result,) = wf(*shlex.split(command), "--format", "json").json["results"]
    assert result["metrics"]["action_l1"] == pytest.approx(9 * np.abs(ACTIONS[2]).mean())
    errors = wf(*COMMAND, "--policy", "my.py:idle", "--seeds", "1,5", expect=2).errors
    assert "the case '1' is given more than once" in errors


def test_the_worst_episode_is_plotted_first_even_if_it_is_the_last():
    np.savez("data.npz", observations=STATES, actions=ACTIONS * [[[1]], [[1]], [[1]], [[9]]])
    page = wf(*COMMAND, "--policy", "my.py:idle", "--format", "html").text
    assert re.search(r"in recorded episode (\d)", page)[1] == "3"


def test_a_recording_has_nothing_to_film():
    assert "nothing to film" in wf(*COMMAND, "--policy", "my.py:idle", "--video", "all").errors


def test_a_run_does_not_resume_on_other_data():
    run_id = cut_short(*COMMAND, "--policy", "my.py:expert")
    np.savez("data.npz", observations=STATES, actions=-ACTIONS)
    assert "file data.npz has other content" in wf("resume", run_id, expect=2).errors


def test_a_benchmark_takes_its_inputs_from_the_recording():
    report = wf("benchmark", *COMMAND[1:], "--policy", "my.py:expert", "--format", "json").json
    assert [(row["operation"], row["error_count"]) for row in report["results"]] == [("act", 0)]


def test_a_bad_data_set_is_refused_before_any_run():
    np.savez("data.npz", observations=STATES)
    assert "no key 'actions'" in wf(*COMMAND, "--policy", "my.py:expert", expect=2).errors


def test_a_batch_gets_the_errors_of_one_episode_at_a_time():
    def act_batch(observations):
        return np.stack([observations[:, :2], observations[:, 1:]], axis=1)  # Chunks of two.

    alone, together = (
        ImitationSuite("data.npz").run_report(act_batch, num_envs=num_envs).results
        for num_envs in (1, 3)
    )
    assert together == alone
    assert len({result.metrics["action_mse"] for result in together}) == 4
