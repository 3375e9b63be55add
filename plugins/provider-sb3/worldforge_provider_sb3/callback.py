"""A Stable-Baselines3 callback that evaluates the model while it trains."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from worldforge_host import EvaluationReport, WorldForgeError, evaluate


class EvaluationCallback(BaseCallback):
    """Evaluates a copy of the model once in `every` timesteps, and when training ends.

    `env` is a Gymnasium id, or a function that makes an environment. `settings` are those of
    `evaluate`. Each evaluation is a run with the tag `step`, and its scalars go to the model's
    logger under `eval/`. `report` is the latest report.
    """

    def __init__(
        self,
        env: str | Callable[[], Any],
        *,
        every: int,
        tags: Mapping[str, object] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        # Stepping an environment that training also uses would change the training.
        if not (isinstance(env, str) or callable(env)):
            raise WorldForgeError("env must be a Gymnasium id, or a function that makes a new one")
        if every < 1:
            raise WorldForgeError(f"every must be 1 or more, not {every}")
        self._env, self._every, self._tags, self._settings = env, every, dict(tags or {}), settings
        self._last_step = 0
        self.report: EvaluationReport | None = None

    def _on_training_start(self) -> None:
        self._last_step = self.model.num_timesteps

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        """Here, unlike within a rollout, the model has learned from all of its timesteps."""
        if self.model.num_timesteps // self._every > self._last_step // self._every:
            self._evaluate()

    def _on_training_end(self) -> None:
        if self.model.num_timesteps > self._last_step:
            self._evaluate()

    def _evaluate(self) -> None:
        step = self._last_step = self.model.num_timesteps
        tags = {**self._tags, "step": step}
        # Each episode seeds its action space. Environments may share one, and training samples it.
        space = vars(self.model.action_space)
        before = dict(space)
        try:
            self.report = evaluate(env=self._env, policy=self.model, tags=tags, **self._settings)
        finally:
            space.update(before)
        if errors := [result.error for result in self.report.results if result.error]:
            logging.getLogger("worldforge").warning(
                "sb3: %d episodes of run %s failed: %s", len(errors), self.report.run_id, errors[0]
            )
        for key, value in self.report.scalars().items():
            self.logger.record(f"eval/{key}", value)
        self.logger.dump(step)
