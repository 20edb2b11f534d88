"""MO-Minecart-RGB: MO-Gymnasium's Minecart (Abels et al., 2019) seen as 48 x 48 frames. See docs/environments.md."""

import copy
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from fairdice.base.errors import require
from fairdice.data.task import ActionSpace, Task
from fairdice.envs.global_random import GlobalRandom
from fairdice.envs.parameters import numbers, whole
from fairdice.envs.world import Act, Agent, Outcome, World, WorldEnv

SIDE = 48
_BLOCK = 10
_MINE, _LEFT, _RIGHT, _ACCELERATE, _BRAKE, _COAST = range(6)
_REACH = 0.14
_CRUISE = 0.06
_OFF_COURSE = 25


class _Backdrop:
    """Stands in for the mines' sprites. Blending them is most of a frame's cost, so it is done once."""

    def __init__(self, sprites: Any) -> None:
        self._sprites = sprites
        self._image = None

    def update(self) -> None:
        """The mines never move."""

    def draw(self, canvas: Any) -> None:
        if self._image is None:
            self._sprites.draw(canvas)
            self._image = canvas.copy()
        canvas.blit(self._image, (0, 0))


class Minecart(World):
    """One simulator moves and draws every episode's cart in turn, so all share one background."""

    width = 100
    evaluation_episodes = 200

    def __init__(self, horizon: int = 1000, fuel_shift: float = 0.0) -> None:
        self.horizon = whole("horizon", horizon)
        self._shift = np.array([0, 0, numbers("fuel_shift", fuel_shift)], np.float32)
        self._pygame = require("pygame", "Minecart")
        with GlobalRandom([0]).lent():  # the mines' sprites are turned at random
            self._game: Any = require("mo_gymnasium.envs.minecart.minecart", "Minecart").Minecart()
            self._game.reset()
            self._game.render()
        self._game.mine_sprites = _Backdrop(self._game.mine_sprites)
        self._new_cart = copy.deepcopy(self._game.cart)
        self.action_space = spaces.Discrete(6)
        objectives = ("ore_1", "ore_2", "fuel")
        self.task = Task((SIDE, SIDE, 3), ActionSpace(labels=tuple(range(6))), objectives, scored=(0, 1), frame_stack=2)

    def _draw(self, cart: Any) -> np.ndarray:
        """Drawn after the cart has moved, which the original's `reset` does not do. Each pixel is a block's mean."""
        self._game.cart = cart
        self._game.render_pygame()
        pixels = np.frombuffer(self._pygame.image.tobytes(self._game.canvas, "RGB"), np.uint8)
        rows = pixels.reshape(SIDE, _BLOCK, -1).sum(axis=1, dtype=np.uint16)
        return (rows.reshape(SIDE, SIDE, _BLOCK, 3).sum(axis=2, dtype=np.uint16) // _BLOCK**2).astype(np.uint8)

    def reset(self, seeds: Sequence[int]) -> np.ndarray:
        self._carts = [copy.deepcopy(self._new_cart) for _ in seeds]
        self._random = GlobalRandom(seeds)
        self._time = 0
        self._frames = np.tile(self._draw(self._new_cart), (len(seeds), 1, 1, 1))
        return self._frames

    def step(self, actions: np.ndarray, active: np.ndarray) -> Outcome:
        game = self._game
        reward = np.zeros((len(actions), 3), np.float32)
        ended = np.zeros(len(actions), bool)
        self._frames = self._frames.copy()
        with self._random.lent():
            for i in np.flatnonzero(active):
                game.cart = self._carts[i]
                game.end = False
                _, reward[i], ended[i], _, _ = game.step(int(actions[i]))
                self._frames[i] = self._draw(game.cart)
        self._time += 1
        return Outcome(self._frames, reward + self._shift, ended, np.full(len(actions), self._time >= self.horizon))

    def _drive(self, cart: Any, mine: Any) -> int:
        """To the mine until the cart is full, then home."""
        full = cart.content.sum() >= self._game.capacity - 1e-6
        way = (0 if full else mine.pos) - cart.pos
        if not full and np.hypot(*way) <= _REACH:
            return _BRAKE if cart.speed >= 1e-3 else _MINE
        turn = (np.degrees(np.arctan2(way[1], way[0])) - cart.angle + 180) % 360 - 180
        if abs(turn) > _OFF_COURSE:
            return _RIGHT if turn > 0 else _LEFT
        return _ACCELERATE if cart.speed < _CRUISE - 1e-3 else _COAST

    def _driver(self, rng: np.random.Generator, chances: Sequence[float], noise: float) -> Act:
        count = len(self._carts)
        mines = [self._game.mines[i] for i in rng.choice(len(chances), count, p=chances)]

        def act(*_: object) -> np.ndarray:
            own = [self._drive(cart, mine) for cart, mine in zip(self._carts, mines, strict=True)]
            return np.where(rng.random(count) < noise, rng.integers(6, size=count), own)

        return act

    def agents(self) -> dict[str, Agent]:
        def skewed(rng: np.random.Generator, share: float = 0.8, noise: float = 0.1) -> Act:
            return self._driver(rng, [numbers("share", share, most=1), 0, 0, 0, 1 - share], noise)

        even = functools.partial(self._driver, chances=[0.2] * 5)
        return {
            "expert": Agent("a driver who picks any mine", lambda rng, noise=0.1: even(rng, noise=noise)),
            "amateur": Agent("a careless driver who picks any mine", lambda rng, noise=0.3: even(rng, noise=noise)),
            "skewed": Agent("a driver who mostly picks the mine of the first ore", skewed),
        }


class MinecartEnv(WorldEnv):
    def __init__(self, horizon: int = 1000, fuel_shift: float = 0.0) -> None:
        world = Minecart(horizon, fuel_shift)
        rewards = spaces.Box(
            np.array([0, 0, fuel_shift - 1], np.float32), np.array([1.501, 1.501, fuel_shift], np.float32)
        )
        super().__init__(world, spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8), rewards)
