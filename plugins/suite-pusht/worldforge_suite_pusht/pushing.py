"""Choosing one straight push by trying many in the simulator, and getting the pusher to it."""

import heapq
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from worldforge_suite_pusht.simulator import ARENA, GOAL_POSE, Floats, Simulator, distance

_PUSHER_RADIUS = 15.0
_CLEARANCE = 2.0
_TRIES, _REFINEMENTS, _KEPT = 120, 3, 6
_LONGEST_PUSH = 90.0


class Pushing:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._goal = simulator.keypoints(GOAL_POSE)
        self._gains = _stopping_gains(simulator.environment)

    def next_targets(self, pusher: Floats, keypoints: Floats, seed: int) -> list[Floats]:
        """Return the targets that take a resting pusher round the block and make the best push."""
        block = shapely.union_all(
            [shapely.MultiPoint(half).convex_hull for half in (keypoints[:4], keypoints[4:])]
        ).buffer(0.01)
        for start, end in self._pushes(
            block, self._simulator.pose(keypoints), np.random.default_rng(seed)
        ):
            if route := _route(block, pusher, start):
                return self._targets([*route, end])
        return [pusher]

    def _pushes(self, block: Any, pose: Floats, chance: np.random.Generator) -> Iterator[Floats]:
        """Yield pushes as their start and end, the best first."""
        ring = block.buffer(_PUSHER_RADIUS + 2 * _CLEARANCE).exterior
        error = distance(self._simulator.keypoints(pose), self._goal)
        reach = min(_LONGEST_PUSH, 2 * error + 2)
        self._simulator.restore(np.zeros(2), pose)

        def tried(place: float, turn: float, length: float) -> tuple[float, Floats, Floats]:
            start = shapely.get_coordinates(ring.interpolate(place % ring.length))[0]
            contact = shapely.get_coordinates(shapely.shortest_line(block, shapely.Point(start)))[0]
            angle = math.atan2(*(contact - start)[::-1]) + turn
            end = start + (2 * _CLEARANCE + abs(length)) * np.array(
                [math.cos(angle), math.sin(angle)]
            )
            push = np.array([start, end])
            cost = (
                self._error_after(pose, push)
                if push.min() >= 0 and push.max() <= ARENA
                else math.inf
            )
            return cost, np.array([place, turn, length]), push

        drawn = chance.uniform([0, -0.9, 0], [ring.length, 0.9, reach], (_TRIES, 3))
        results = sorted((tried(*each) for each in drawn), key=lambda each: each[0])
        for round_ in range(1, _REFINEMENTS + 1):
            spread = np.array([8, 0.3, reach / 6]) / round_
            near = [chance.normal(each[1], spread) for each in results[:_KEPT] for _ in range(5)]
            results = sorted([*results, *(tried(*each) for each in near)], key=lambda each: each[0])
        return (push for cost, _, push in results if cost < math.inf)

    def _error_after(self, pose: Floats, push: Floats) -> float:
        """Step the physics directly: the environment's own step spends its time on coverage."""
        world = self._simulator.environment
        pusher, block = world.agent, world.block
        block.angle, block.position = pose[2], tuple(pose[:2])
        block.velocity, block.angular_velocity = (0, 0), 0
        pusher.position, pusher.velocity = tuple(push[0]), (0, 0)
        for x, y in self._targets(list(push)):
            for _ in range(round(1 / world.dt / world.control_hz)):
                pull = ((x, y) - pusher.position) * world.k_p - pusher.velocity * world.k_v
                pusher.velocity += pull * world.dt
                world.space.step(world.dt)
        return distance(
            self._simulator.keypoints(np.array([*block.position, block.angle])), self._goal
        )

    def _targets(self, route: list[Floats]) -> list[Floats]:
        """Two targets take the pusher along each leg and stop it, if both lie inside the arena."""
        targets = []
        for start, end in itertools.pairwise(route):
            for pieces in range(1, 9):
                leg = (end - start) / pieces
                aims = [
                    start + leg * (piece + gain) for piece in range(pieces) for gain in self._gains
                ]
                if np.min(aims) >= 0 and np.max(aims) <= ARENA:
                    break
            targets += [aim.clip(0, ARENA) for aim in aims]
        return targets


def _stopping_gains(world: Any) -> Floats:
    """The pusher is a linear system, so two targets can set both its position and its speed."""

    def end_of(*targets: float) -> tuple[float, float]:
        position = speed = 0.0
        for target in targets:
            for _ in range(round(1 / world.dt / world.control_hz)):
                speed += ((target - position) * world.k_p - speed * world.k_v) * world.dt
                position += speed * world.dt
        return position, speed

    return np.asarray(
        np.linalg.solve(np.transpose([end_of(1, 0), end_of(0, 1)]), [1, 0]), np.float64
    )


def _route(block: Any, start: Floats, end: Floats) -> list[Floats] | None:
    """Find the way with the fewest legs, and then the shortest, that does not touch the block."""
    # After a push the pusher touches the block, and may only move away from it.
    room = min(_PUSHER_RADIUS + _CLEARANCE / 2, block.distance(shapely.Point(start)) - 0.2)
    around = block.convex_hull.buffer(_PUSHER_RADIUS + 12, join_style="mitre").exterior
    close = block.buffer(_PUSHER_RADIUS + 8, join_style="mitre").exterior
    stops = [
        end,
        *(
            each
            for each in shapely.get_coordinates([around, close])
            if 0 <= each.min() <= each.max() <= ARENA
        ),
    ]
    queue, reached = [(0, 0.0, [-1])], set()
    places = [*stops, start]
    while queue:
        legs, length, way = heapq.heappop(queue)
        if way[-1] == 0:
            return [places[stop] for stop in way]
        if way[-1] in reached:
            continue
        reached.add(way[-1])
        here, needed = places[way[-1]], room if legs == 0 else _PUSHER_RADIUS + _CLEARANCE / 2
        lines = shapely.linestrings([[here, stop] for stop in stops])
        for stop in np.flatnonzero(shapely.distance(block, lines) >= needed).tolist():
            heapq.heappush(queue, (legs + 1, length + lines[stop].length, [*way, stop]))
    return None
