"""The values of a world of boxes: geometry, objects, actions, goals and states."""
