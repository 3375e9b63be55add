"""A `predict` provider on the MuJoCo rigid-body simulator."""

from worldforge_provider_mujoco.provider import MujocoProvider

__all__ = ["MujocoProvider"]
