"""The names that loggers and libraries usually give to their arrays."""

import re


def _with_plurals(names: str) -> list[str]:
    return [name + ending for name in names.split() for ending in ("s", "")]


OBSERVATIONS = _with_plurals("observation ob state image pixel vector")
ACTIONS = _with_plurals("action act")
REWARDS = _with_plurals("reward rew discount")

# A value for each step.
START_FLAGS = _with_plurals("is_first first episode_start is_init")
# These are false at an end.
CONTINUE_FLAGS = _with_plurals("not_done nonterminal non_terminal not_terminal continue cont")
END_FLAGS = CONTINUE_FLAGS + _with_plurals(
    "done terminal termination terminated timeout time_out truncation truncated "
    "is_last is_terminal is_done dones_float episode_end"
)
FLAGS = START_FLAGS + END_FLAGS
VALID_MASKS = _with_plurals("mask valid is_valid valid_mask attention_mask filled")
PADDING_MASKS = _with_plurals("is_pad is_padding padding padded pad_mask padding_mask")
EPISODE_IDS = _with_plurals(
    "episode episode_id episode_idx episode_index ep_id ep_idx traj_id traj_idx trajectory_id"
)
STEP_COUNTERS = _with_plurals("timestep time_step step step_idx step_index frame_index")

# A value for each episode.
LENGTHS = _with_plurals(
    "length len episode_length episode_len ep_length ep_len seq_length seq_len sequence_length "
    "traj_length traj_len trajectory_length path_length"
)
START_ROWS = _with_plurals("episode_start episode_offset ep_offset")
END_ROWS = ["episode_ends", "ends"]

# The words of other names that may be a mark's, and the words that such names add to those.
_MARK_WORDS = _with_plurals(
    "first start reset restart episode last end ended over done finished terminal terminate "
    "terminated termination trunc truncate truncated truncation timeout timelimit time "
    "alive dead valid pad padding mask"
)
_ADDED_WORDS = _with_plurals(
    "info next is was not new real auto flag buf out limit "
    "env game agent ep traj trajectory rollout seq sequence step timestep loss"
)

# Dreamer and RLDS share these keys, but store actions in different rows.
DREAMER_KEYS = ["is_first", "is_last", "is_terminal", "discount"]


def may_be_mark(key: str) -> bool:
    """Tell whether a name speaks of episodes alone, as `game_over` does and `grasp_done` not."""
    words = set(re.findall("[a-z]+", key.lower())).difference(_ADDED_WORDS)
    return bool(words) and words.issubset(_MARK_WORDS)
