"""The PGMORL policies that D4MORL was collected with, and its recipe for choosing and perturbing them."""

from pathlib import Path

import numpy as np

from fairdice.base.errors import InputError, listing
from fairdice.readers.formats.npz import Npz

KEYS = ("obs_mean", "obs_var", "w1", "b1", "w2", "b2", "w3", "b3", "objectives")
_CONCENTRATION = 1e7
_PERTURBED_SHARE = 0.65


def load_policies(folder: str | Path, name: str) -> dict[str, np.ndarray]:
    path = Path(folder).expanduser() / f"{name}.npz"
    if not path.is_file():
        raise InputError(
            f"There are no behaviour policies at {path}. `fairdice fetch --env_name {name} --policies` gets them."
        )
    file = Npz(path)
    if lacking := [key for key in KEYS if key not in file]:
        raise InputError(f"{path} is not a set of behaviour policies: it lacks {listing(lacking)}.")
    return {key: np.array(file[key], np.float64) for key in KEYS}


def return_ratios(policies: dict[str, np.ndarray]) -> np.ndarray:
    return policies["objectives"] / policies["objectives"].sum(axis=1, keepdims=True)


def draw_preference(rng: np.random.Generator, ratios: np.ndarray, spread: str) -> np.ndarray:
    """A target return ratio within the range that the policies reach."""
    low = ratios.min(axis=0)
    high = ratios.max(axis=0)
    if spread == "uniform":
        for _ in range(100_000):
            preference = rng.dirichlet(np.ones(len(low)))
            if ((low <= preference) & (preference <= high)).all():
                return preference
        raise InputError("The behaviour policies' returns span no range of preferences. Fetch the whole set.")
    if spread == "wide":
        position = rng.dirichlet(rng.uniform(0, _CONCENTRATION, len(low)))
    else:
        position = rng.dirichlet(rng.uniform(_CONCENTRATION / 3, 2 * _CONCENTRATION / 3, len(low))) + 1 / 3
    preference = low + position * (high - low)
    return preference / preference.sum()


class Pgmorl:
    """For each episode, the policy whose return ratio is nearest to its preference."""

    def __init__(self, policies: dict[str, np.ndarray], preferences: np.ndarray) -> None:
        distances = np.linalg.norm(preferences[:, None] - return_ratios(policies)[None], axis=2)
        self._own = {key: values[distances.argmin(axis=1)] for key, values in policies.items()}

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        own = self._own
        x = np.clip((observations - own["obs_mean"]) / np.sqrt(own["obs_var"] + 1e-8), -10, 10)
        for layer in "123":
            x = (own[f"w{layer}"] @ x[:, :, None])[:, :, 0] + own[f"b{layer}"]
            x = x if layer == "3" else np.tanh(x)
        return x


def perturb(rng: np.random.Generator, actions: np.ndarray, name: str) -> np.ndarray:
    """The `amateur` behaviour: most actions are rescaled at random. Swimmer's others are uniformly random."""
    scaled = actions * rng.uniform(0.35, 1.65, (len(actions), 1))
    others = rng.uniform(-1, 1, actions.shape) if name == "MO-Swimmer-v2" else actions
    return np.where(rng.random((len(actions), 1)) < _PERTURBED_SHARE, scaled, others)
