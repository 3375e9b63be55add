"""A WorldForge Host provider that runs Stable-Baselines3 agents."""

import lazy_loader

# Every `wf` command imports the hooks, and so this file. The callback would import torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
