"""Settings that say how a policy is judged."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairdice.base.errors import InputError, listing
from fairdice.config.fields import Flags, Value, setting
from fairdice.config.welfare import ALPHA_FAIR, PIECEWISE, welfare_name

DOUBLY_ROBUST = "doubly-robust"
# Classes are named, not imported, so that reading settings never loads JAX.
ESTIMATORS = {
    DOUBLY_ROBUST: "fairdice.ope.doubly_robust:DoublyRobust",
    "fqe": "fairdice.ope.fqe:Fqe",
    "model": "fairdice.ope.rollouts:ModelRollouts",
}
BY_ACTIONS = {"auto": (DOUBLY_ROBUST, "model"), "direct": ("fqe", "model")}
"""Names that stand for one estimator with discrete actions, and another with continuous ones."""
DEFAULT_GAMMA = 0.9
_WEIGHTED_SUM = ("optidice", "cf-fqi", "fqi-full", "fqi-unaware")


@dataclass(frozen=True)
class JudgingSettings:
    estimator: str = setting(
        "auto",
        "how a log is scored; auto is doubly-robust and direct is fqe, or both are model for continuous actions",
        choices=ChainMap(ESTIMATORS, dict.fromkeys(BY_ACTIONS, "")),
    )
    eval_gamma: float | None = setting(None, "the discount of reported values (--gamma unless given)", least=0, below=1)
    eval_preference: tuple[float, ...] | None = setting(
        None, "the weights of reported values and welfare (--preference unless given)", least=0
    )
    eval_alpha: float | None = setting(None, "the alpha of the reported welfare (--alpha unless given)", least=0)
    eval_criterion: str | None = setting(
        None, "the criterion of the reported welfare (--criterion unless given)", choices=("mean", "episode")
    )


@dataclass(frozen=True)
class EvidenceSettings(JudgingSettings):
    cross_fit: int | None = setting(
        None, "train on everything, and score each of K folds with a policy trained without it", least=2, most=20
    )


class Terms(NamedTuple):
    """What a value and a welfare mean. Figures compare only under equal terms."""

    gamma: float
    preference: tuple[float, ...] | None
    """A weight for each objective that counts. None is all ones."""
    alpha: float
    welfare: str
    criterion: str

    @classmethod
    def of(cls, settings: Flags) -> "Terms":
        """From a run's flat settings: its `eval_` ones, else what it was trained for, else Nash welfare."""
        if ":" in settings.get("learner", ""):  # a user's own learner may mean anything by these
            settings = {**settings, "alpha": None, "criterion": None, "welfare": None}

        def chosen(name: str, default: Value) -> Value:
            return next((v for v in (settings.get(f"eval_{name}"), settings.get(name)) if v is not None), default)

        preference: tuple[float, ...] = tuple(chosen("preference", ()))
        alpha = chosen("alpha", 0.0 if settings.get("learner") in _WEIGHTED_SUM else 1.0)
        welfare = welfare_name(chosen("welfare", ALPHA_FAIR), chosen("u_nonlinearity", "log"))
        return cls(
            gamma=chosen("gamma", DEFAULT_GAMMA),
            preference=preference if any(weight != 1 for weight in preference) else None,
            alpha=alpha,
            welfare=ALPHA_FAIR if welfare == PIECEWISE and alpha != 1 else welfare,
            criterion=chosen("criterion", "mean"),
        )

    @classmethod
    def stored(cls, values: Flags) -> "Terms":
        """As a summary holds them."""
        return cls(**values)._replace(preference=values["preference"] and tuple(values["preference"]))

    def check(self, objectives: Sequence[str]) -> None:
        if self.preference is not None and (len(self.preference) != len(objectives) or not any(self.preference)):
            raise InputError(
                f"The preference {listing(self.preference)} must weigh the {len(objectives)} objectives "
                f"({listing(objectives)}), and at least one above 0."
            )

    @property
    def of_value(self) -> tuple[object, ...]:
        return self.gamma, self.preference

    @property
    def of_welfare(self) -> tuple[object, ...]:
        return self.alpha, self.preference, self.welfare, self.criterion

    @property
    def is_nash(self) -> bool:
        return self.alpha == 1 and self.welfare == ALPHA_FAIR and self.preference is None

    def describe_weights(self) -> str:
        return "equal weights" if self.preference is None else f"weights {','.join(f'{w:g}' for w in self.preference)}"

    def describe_welfare(self) -> str:
        names = {ALPHA_FAIR: f"alpha {self.alpha:g}", PIECEWISE: "piecewise utility"}
        utility = names.get(self.welfare, f"{self.welfare}, alpha {self.alpha:g}")
        whose = "per episode" if self.criterion == "episode" else "of mean returns"
        return f"welfare {whose} ({utility}, {self.describe_weights()})"
