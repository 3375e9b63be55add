"""Models for vla-eval's own server, which `serve_background` starts on loopback."""

from vla_eval.model_servers.predict import PredictModelServer


class Model(PredictModelServer):
    """Serves `policy`, a function of the observation, and notes all that it is told."""

    def __init__(self, policy, *, spec=None, wishes=None, **options):
        super().__init__(**options)
        self.policy, self.spec, self.wishes = policy, spec or {}, wishes or {}
        self.requests, self.tasks, self.events = [], [], []

    def get_action_spec(self):
        return {}

    def get_observation_spec(self):
        return self.spec

    def get_observation_params(self):
        return self.wishes

    def predict(self, obs, ctx):
        self.requests.append(obs)
        actions = self.policy(obs)
        self.events.append("predicted")
        return {"actions": actions}

    async def on_episode_start(self, config, ctx):
        self.events.append("start")
        self.tasks.append(config["task"])
        await super().on_episode_start(config, ctx)

    async def on_episode_end(self, result, ctx):
        self.events.append("end")
        await super().on_episode_end(result, ctx)
