"""The world of boxes that the suites `physics` and `planning` use: scene, World and planner."""
