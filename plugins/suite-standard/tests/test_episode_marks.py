"""Episodes of unequal length, saved in the ways that loggers save them, come back as they were."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

from support.commands import wf
from worldforge_suite_standard.datasets import DatasetError, open_dataset

LENGTHS = st.lists(st.integers(3, 9), min_size=3, max_size=5)
SOME = [7, 3, 9, 5]


def played(lengths):
    """Return (observations, actions) of each episode. An action is added to the observation."""
    generator = np.random.default_rng(0)
    actions = [generator.uniform(0.1, 1, (length, 2)) for length in lengths]
    return [(np.cumsum([generator.uniform(1, 2, 2), *each], axis=0), each) for each in actions]


def read(source="data.npz", **options):
    return [(each.observations(), each.actions()) for each in open_dataset(source, **options)]


def without_final(episodes):
    return [(observations[:-1], actions) for observations, actions in episodes]


def stacked(episodes, fill, width=9, left=False):
    def padded(rows, count):
        if fill == "noise":
            return np.vstack([rows, np.random.default_rng(1).normal(size=(count, 2))])
        how = {"mode": "edge"} if fill == "edge" else {"constant_values": fill}
        return np.pad(rows, [(count, 0) if left else (0, count), (0, 0)], **how)

    observations = [padded(seen, width - len(done)) for seen, done in episodes]
    actions = [padded(done, width - len(done)) for _, done in episodes]
    return {"observations": np.array(observations), "actions": np.array(actions)}


def flat(episodes):
    observations, actions = map(np.concatenate, zip(*without_final(episodes), strict=True))
    return {"observations": observations, "actions": actions}


def positions(lengths):
    """Return each row's step, and whether it is the last of its episode."""
    steps = np.concatenate(list(map(np.arange, lengths)))
    return steps, np.roll(steps == 0, -1)


STACKED_MARKS = {
    "lengths": lambda n: {"lengths": n[:, 0]},
    "mask": lambda n: {"mask": np.arange(9) < n},
    "mask of observations": lambda n: {"valid": (np.arange(10) <= n).astype("f4")[..., None]},
    "is_pad": lambda n: {"is_pad": np.arange(9) >= n},
    "terminals": lambda n: {"terminals": np.arange(9) == n - 1},
    "not_done": lambda n: {"not_done": (np.arange(9) != n - 1).astype("f4")[..., None]},
    "dones that stay set": lambda n: {"dones": np.arange(9) >= n - 1},
    "is_last": lambda n: {"is_last": np.arange(10) == n},
    "two kinds of end": lambda n: {
        "terminated": (np.arange(9) == n - 1) & (n < 6),
        "truncated": (np.arange(9) == n - 1) & (n >= 6),
    },
}


@pytest.mark.parametrize("mark", STACKED_MARKS)
@given(lengths=LENGTHS, fill=st.sampled_from([0, -1, np.nan, "edge"]))
def test_marked_padding_is_left_out(mark, lengths, fill):
    episodes = played(lengths := [*(length - (length == 8) for length in lengths), 9])
    np.savez("data.npz", **stacked(episodes, fill), **STACKED_MARKS[mark](np.c_[lengths]))
    np.testing.assert_equal(read(), episodes)


@given(lengths=LENGTHS)
def test_a_mask_may_mark_padding_on_the_left(lengths):
    episodes = played(lengths := [*lengths, 9])
    mask = np.arange(9) >= 9 - np.c_[lengths]
    np.savez("data.npz", **stacked(episodes, "edge", left=True), attention_mask=mask)
    np.testing.assert_equal(read(), episodes)


@pytest.mark.parametrize(("fill", "width"), [("noise", 9), (0, 9), (0, 12), ("edge", 12)])
def test_lengths_may_count_observations(fill, width):
    np.savez("data.npz", **stacked(played(SOME), fill, width), lengths=np.add(SOME, 1))
    np.testing.assert_equal(read(), played(SOME))


@given(lengths=LENGTHS, fill=st.sampled_from([0, np.nan]), left=st.booleans())
def test_zeros_and_nan_need_no_mark(lengths, fill, left):
    np.savez("data.npz", **stacked(played(lengths), fill, left=left))
    np.testing.assert_equal(read(), played(lengths))


@pytest.mark.parametrize("fill", ["edge", -1])
def test_an_unmarked_repeated_end_is_refused(fill):
    np.savez("data.npz", **stacked(played(SOME), fill))
    with pytest.raises(DatasetError, match=r"may be padding\. Save `lengths`"):
        read()


def test_real_zeros_are_kept():
    arrays = stacked(played([9, 9, 9]), 0)
    arrays["observations"][:, 0] = arrays["actions"][0, 0] = 0
    np.savez("data.npz", **arrays)
    assert [len(actions) for _, actions in read()] == [9, 9, 9]
    np.savez("data.npz", **stacked(played(SOME), 0), lengths=[9] * 4)
    assert [len(actions) for _, actions in read()] == [9] * 4


@pytest.mark.parametrize("marks", [{}, {"lengths": [7, 0, 9, 5]}])
def test_an_unused_episode_keeps_the_numbers_of_the_others(marks):
    arrays = stacked(played(SOME), 0)
    arrays["observations"][1] = arrays["actions"][1] = 0
    np.savez("data.npz", **arrays, **marks)
    assert [episode.number for episode in open_dataset("data.npz")] == [0, 2, 3]
    np.testing.assert_equal(read(episodes="2"), played(SOME)[2:3])


@pytest.mark.parametrize("spends_a_step", [False, True])
@pytest.mark.parametrize("width", [8, 30])
def test_no_step_crosses_an_automatic_reset(spends_a_step, width):
    rows = []
    for lengths in ([5, 7, 4, 9, 9], [6, 9, 8, 9]):
        row = []
        for observations, actions in played(lengths):
            ends = np.arange(len(actions)) == len(actions) - 1
            row += zip(observations, actions, ends, strict=False)
            row += [(observations[-1], actions[0], False)] * spends_a_step
        rows.append(list(zip(*row[: width + 1], strict=True)))
    observations, actions, dones = (np.array(part) for part in zip(*rows, strict=True))
    np.savez("data.npz", observations=observations, actions=actions[:, :-1], dones=dones[:, :-1])
    found = read()
    assert len(found) == (2 if width == 8 else 9)
    for seen, done in found:
        np.testing.assert_allclose(np.diff(seen, axis=0), done[: len(seen) - 1])


FLAT_MARKS = {
    "episode_starts": lambda n, steps, last: steps == 0,
    "dones": lambda n, steps, last: last[:, None].astype("f4"),
    "timeouts": lambda n, steps, last: last,
    "episode_id": lambda n, steps, last: np.cumsum(steps == 0),
    "episode": lambda n, steps, last: np.cumsum(steps == 0).astype(str),
    "timestep": lambda n, steps, last: steps,
    "episode_lengths": lambda n, steps, last: n,
    "episode_ends": lambda n, steps, last: np.cumsum(n),
    "episode_offsets": lambda n, steps, last: np.cumsum(n) - n,
}


@pytest.mark.parametrize("mark", FLAT_MARKS)
@given(lengths=LENGTHS, has_final=st.booleans())
def test_rows_of_steps_are_cut_at_their_marks(mark, lengths, has_final):
    arrays = flat(episodes := played(lengths))
    if has_final:
        arrays["observations"] = np.concatenate([seen for seen, _ in episodes])
    np.savez("data.npz", **arrays, **{mark: FLAT_MARKS[mark](lengths, *positions(lengths))})
    np.testing.assert_equal(read(), episodes if has_final else without_final(episodes))


@given(lengths=LENGTHS, has_flags=st.booleans(), unused=st.sampled_from([0, 6]))
def test_next_observations_mark_ends_and_give_the_final_one(lengths, has_flags, unused):
    arrays = flat(episodes := played(lengths))
    arrays["next_observations"] = np.concatenate([seen[1:] for seen, _ in episodes])
    arrays |= {"terminals": positions(lengths)[1][:, None]} if has_flags else {}
    np.savez("data.npz", **{k: np.pad(rows, [(0, unused), (0, 0)]) for k, rows in arrays.items()})
    np.testing.assert_equal(read(), episodes)
    last = open_dataset("data.npz")[0]
    assert np.array_equal(last.observation(last.steps), episodes[0][0][-1])


def test_a_next_observation_from_after_a_reset_is_not_used():
    arrays = flat(played(SOME))
    after = np.roll(arrays["observations"], -1, axis=0)
    np.savez("data.npz", **arrays, next_observations=after, dones=positions(SOME)[1])
    np.testing.assert_equal(read(), without_final(played(SOME)))


@pytest.mark.parametrize("marks", [{}, {"terminals": np.zeros(15)}, {"valid": np.ones(15)}])
def test_rows_without_an_end_need_the_episode_length(marks):
    np.savez("data.npz", **flat(played([6, 6, 3])), **marks)
    with pytest.raises(DatasetError, match="set the option episode_length, to 15 if"):
        read()
    found = read(episode_length=6, action_alignment="same_row")
    np.testing.assert_equal(found, without_final(played([6, 6, 3])))


@pytest.mark.parametrize(
    ("marks", "message"),
    [
        ({"lengths": [7, 3, 9]}, "lengths in data.npz does not add up to its 24 steps"),
        ({"episode_ends": [10, 7, 24]}, "does not add up"),
        ({"episode_id": np.arange(24) % 2}, "Sort the rows by episode"),
    ],
)
def test_marks_that_do_not_fit_are_named(marks, message):
    np.savez("data.npz", **flat(played(SOME)), **marks)
    with pytest.raises(DatasetError, match=message):
        read()


@pytest.mark.parametrize(
    "key", ["game_over", "infos/TimeLimit.truncated", "done_flag", "resets", "last", "time_out_buf"]
)
def test_a_mark_that_cannot_be_read_is_refused_unless_the_others_explain_it(key):
    arrays, ends = flat(played(SOME)), positions(SOME)[1]
    rows = np.arange(len(ends))
    arrays |= {key: ends & (rows < 20), "success": rows == 3}
    np.savez("data.npz", **arrays, terminals=ends & (rows != 9))
    with pytest.raises(DatasetError, match=f"{key} in data.npz changes inside an episode"):
        read()
    np.savez("data.npz", **arrays, terminals=ends)
    np.testing.assert_equal(read(), without_final(played(SOME)))


@pytest.mark.parametrize("key", ["alive", "last", "end", "reset"])
def test_padding_behind_a_mark_that_cannot_be_read_is_not_taken_for_data(key):
    flags = np.arange(9) < np.c_[SOME] if key == "alive" else np.arange(9) == np.c_[SOME] - 1
    np.savez("data.npz", **stacked(played(SOME), "noise"), **{key: flags})
    with pytest.raises(DatasetError, match=f"{key} in data.npz changes inside an episode"):
        read()


def test_other_values_of_a_step_neither_cut_episodes_nor_are_refused():
    steps, ends = positions(SOME)
    flags = ["success", "is_grasped", "contact_mask", "grasp_valid", "subtask_done", "left_pad"]
    others = dict.fromkeys([*flags, "infos/reward_alive"], steps == 3)
    others |= {"alive": ~ends, "end": 0.1 * (steps + 1), "last": np.repeat(np.cumsum(SOME), SOME)}
    np.savez("data.npz", **flat(played(SOME)), **others, dones=ends)
    np.testing.assert_equal(read(), without_final(played(SOME)))


def dreamer(episode, version):
    """Versions 1 and 2 save an action with the observation that it led to. Version 3 does not."""
    observations, actions = episode
    steps = np.arange(len(observations))
    arrays = {"vector": observations, "reward": np.sign(steps)}
    arrays["action"] = np.pad(actions, [(0, 1) if version == 3 else (1, 0), (0, 0)])
    if version == 1:
        return arrays | {"discount": np.ones(len(steps))}
    flags = {"is_first": steps == 0, "is_last": steps == steps[-1], "is_terminal": steps == 2}
    return arrays | flags


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_folder_of_dreamer_episodes_is_read_in_order(version):
    Path("replay").mkdir()
    Path("replay/._episode-0.npz").touch()
    for number, episode in enumerate(episodes := played(range(3, 15))):
        np.savez_compressed(f"replay/episode-{number}.npz", **dreamer(episode, version))
    np.testing.assert_equal(read("replay"), episodes)
    np.testing.assert_equal(read("replay/episode-4.npz"), episodes[4:5])
    digest = open_dataset("replay", episodes="4").digest
    assert digest == open_dataset("replay/episode-4.npz").digest


def replay_stream(episodes, version):
    parts = [dreamer(episode, version) for episode in episodes]
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


@pytest.mark.parametrize("saves_whole_buffers", [False, True])
@pytest.mark.parametrize("size", [3, 5, 40])
def test_dreamer_v3s_chunks_give_each_episode_once_and_whole(size, saves_whole_buffers):
    """Two environments write in turns. Early releases also save unused rows, and a chunk twice."""
    episodes = played([*SOME, 4, 8, 6])
    Path("replay").mkdir()
    for worker, own in enumerate((episodes[:4], episodes[4:])):
        rows = replay_stream(own, 3)
        for start in range(0, len(rows["reward"]), size):
            chunk = {key: rows[key][start : start + size] for key in rows}
            length = len(chunk["reward"])
            own_id, next_id = (f"{worker}x{first:020}" for first in (start, start + size))
            name = f"replay/20240101T{start:06}F{worker}-{own_id}"
            if saves_whole_buffers:
                chunk = {key: np.insert(chunk[key], [length] * 2, 7, axis=0) for key in chunk}
                np.savez(f"{name}-{'0' * 22}-{length - 1}.npz", **chunk)
            np.savez(f"{name}-{next_id}-{length}.npz", **chunk)
    np.testing.assert_equal(read("replay"), episodes)


def test_no_episode_continues_into_a_file_that_does_not_name_it():
    rows = replay_stream(played(SOME), 3)
    Path("replay").mkdir()
    for start in range(0, 28, 5):
        np.savez(f"replay/{start}.npz", **{key: rows[key][start : start + 5] for key in rows})
    assert sum(len(actions) for _, actions in read("replay")) == 24 - 5
    for observations, actions in read("replay"):
        np.testing.assert_allclose(np.diff(observations, axis=0), actions)


@pytest.mark.parametrize(
    ("mark", "first_action"), [("episode_starts", 0), ("episode_starts", np.nan), ("is_first", 1)]
)
def test_an_unclear_alignment_is_asked_for(mark, first_action):
    episodes = played(SOME)
    late = [np.vstack([[first_action] * 2, actions]) for _, actions in episodes]
    starts = {mark: positions(np.add(SOME, 1))[0] == 0}
    observations = np.concatenate([seen for seen, _ in episodes])
    np.savez("data.npz", obs=observations, actions=np.concatenate(late), **starts)
    with pytest.raises(DatasetError, match="Set the option action_alignment to same_row"):
        read()
    np.testing.assert_equal(read(action_alignment="next_row"), episodes)
    assert (
        "action_alignment=next_row"
        in open_dataset("data.npz", action_alignment="next_row").description
    )


def test_files_of_other_shapes_are_refused():
    Path("replay").mkdir()
    for width in (2, 5):
        np.savez(f"replay/{width}.npz", obs=np.ones((4, width)), actions=np.ones((3, 1)))
    with pytest.raises(DatasetError, match=r"5\.npz has other shapes"):
        read("replay")


def test_both_suites_take_the_options():
    np.savez("data.npz", **flat(played([6, 6])))
    Path("my.py").write_text(
        "def exact(observations, actions): return observations[-1] + actions.cumsum(1)\n"
        "def idle(observation): return [0.0, 0.0]\n"
    )

    def metrics(suite, *flags):
        options = [
            f"--option={suite}.{o}" for o in ("episode_length=6", "action_alignment=same_row")
        ]
        command = ("eval", "--dataset", "data.npz", "--episodes", 2, "--format", "json")
        return [row["metrics"] for row in wf(*command, *options, *flags).json["results"]]

    errors = [row["action_l1"] for row in metrics("imitation", "--policy", "my.py:idle")]
    assert errors == pytest.approx([actions.mean() for _, actions in played([6, 6])])
    rows = metrics("prediction", "--model", "my.py:exact", "--option=prediction.horizons=5")
    assert [row["mse@5"] for row in rows] == pytest.approx([0, 0])
