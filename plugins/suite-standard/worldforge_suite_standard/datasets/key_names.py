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
    "is_last is_terminal is_done dones_float episode_end end last"
)
# Some loggers set these on an episode's first step, and others on its last.
RESET_FLAGS = _with_plurals("reset")
FLAGS = START_FLAGS + END_FLAGS + RESET_FLAGS
VALID_MASKS = _with_plurals("mask valid is_valid valid_mask attention_mask filled alive")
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

# Any other name that may be a mark's, such as `game_over` or `infos/TimeLimit.truncated`.
POSSIBLE_MARK = re.compile(
    r"(infos?/|next/)?([^/]*[_.])?(first|start|reset|restart|episode|last|end|ended|over|done"
    r"|finished|termin[a-z]+|trunc[a-z]*|time_?(out|limit)|alive|dead|valid|pad|padding|mask)"
    r"s?(_flags?|_buf)?",
    re.IGNORECASE,
)

# Dreamer and RLDS share these keys, but store actions in different rows.
DREAMER_KEYS = ["is_first", "is_last", "is_terminal", "discount"]
