"""Settings that say how a policy is judged."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fairdice.base.errors import InputError, listing
from fairdice.config.fields import Flags, Value, setting
from fairdice.config.welfare import ALPHA_FAIR, BY_RANK, GINI, MAX_MIN, PIECEWISE, WELFARES, welfare_name

DOUBLY_ROBUST = "doubly-robust"
KERNEL = "kernel"
# Classes are named, not imported, so that reading settings never loads JAX.
ESTIMATORS = {
    DOUBLY_ROBUST: "fairdice.ope.doubly_robust:DoublyRobust",
    "fqe": "fairdice.ope.fqe:Fqe",
    KERNEL: "fairdice.ope.kernel:Kernel",
    "model": "fairdice.ope.rollouts:ModelRollouts",
}
BY_ACTIONS = {"auto": (DOUBLY_ROBUST, KERNEL, "model"), "direct": ("fqe", "model", "model")}
"""Names that stand for an estimator each: for discrete actions, for one continuous decision, and for other ones."""
DOSE_QUANTILES = 32
DOSE_BANDWIDTH = 0.75
DEFAULT_GAMMA = 0.9
_WEIGHTED_SUM = ("optidice", "cf-fqi", "fqi-full", "fqi-unaware")


@dataclass(frozen=True)
class JudgingSettings:
    estimator: str = setting(
        "auto",
        "how a log is scored; auto is doubly-robust, kernel for one continuous decision, or else model",
        choices=ChainMap(ESTIMATORS, dict.fromkeys(BY_ACTIONS, "")),
    )
    eval_gamma: float | None = setting(None, "the discount of reported values (--gamma unless given)", least=0, below=1)
    eval_preference: tuple[float, ...] | None = setting(
        None, "the weights of reported values and welfare (--preference unless given)", least=0
    )
    eval_alpha: float | None = setting(None, "the alpha of the reported welfare (--alpha unless given)", least=0)
    eval_welfare: str | None = setting(
        None, "the reported welfare (--welfare unless given)", choices=WELFARES, or_import=True
    )
    eval_gini_weights: tuple[float, ...] | None = setting(None, "its weights (--gini_weights unless given)", least=0)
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
    gini_weights: tuple[float, ...] | None = None
    across_welfare: str | None = None
    fair_across: str | None = None
    reference: tuple[str, ...] | None = None
    relative: bool = False
    """The task of a policy holds the numbers that these last three stand for."""

    @classmethod
    def of(cls, settings: Flags) -> "Terms":
        """From a run's flat settings: its `eval_` ones, else what it was trained for, else Nash welfare."""
        if ":" in settings.get("learner", ""):  # a user's own learner may mean anything by these
            settings = {**settings, "alpha": None, "criterion": None, "welfare": None, "gini_weights": None}

        def chosen(name: str, default: Value) -> Value:
            return next((v for v in (settings.get(f"eval_{name}"), settings.get(name)) if v is not None), default)

        preference: tuple[float, ...] = tuple(chosen("preference", ()))
        alpha = chosen("alpha", 0.0 if settings.get("learner") in _WEIGHTED_SUM else 1.0)
        welfare = welfare_name(chosen("welfare", ALPHA_FAIR), chosen("u_nonlinearity", "log"))
        if (welfare in BY_RANK or ":" in welfare) and settings.get("eval_alpha") is None:
            alpha = 1.0
        elif settings.get("eval_alpha") is not None and welfare in BY_RANK and not settings.get("eval_welfare"):
            welfare = ALPHA_FAIR
        return cls(
            gamma=chosen("gamma", DEFAULT_GAMMA),
            preference=preference if any(weight != 1 for weight in preference) else None,
            alpha=alpha,
            welfare=ALPHA_FAIR if welfare == PIECEWISE and alpha != 1 else welfare,
            criterion=chosen("criterion", "mean"),
            gini_weights=tuple(chosen("gini_weights", ())) or None,
            across_welfare=settings.get("across_welfare"),
            fair_across=settings.get("fair_across"),
            reference=tuple(settings.get("reference") or ()) or None,
            relative=bool(settings.get("relative")),
        )

    @classmethod
    def stored(cls, values: Flags) -> "Terms":
        """As a summary holds them."""
        return cls(*(tuple(value) if isinstance(value, list) else value for value in cls(**values)))  # type: ignore[arg-type]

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
        return self[1:]

    @property
    def is_nash(self) -> bool:
        return self == Terms(self.gamma, None, 1, ALPHA_FAIR, self.criterion)

    @property
    def about_welfare(self) -> str:
        """In a few words."""
        return f"alpha {self.alpha:g}" if self.welfare == ALPHA_FAIR else self.welfare

    def describe_weights(self) -> str:
        return "equal weights" if self.preference is None else f"weights {','.join(f'{w:g}' for w in self.preference)}"

    def describe_welfare(self) -> str:
        gini = "Gini " + ",".join(f"{weight:g}" for weight in self.gini_weights or ())
        names = {ALPHA_FAIR: f"alpha {self.alpha:g}", PIECEWISE: "piecewise utility", MAX_MIN: "max-min", GINI: gini}
        details = [names.get(self.welfare, self.welfare).strip(), self.describe_weights()]
        details += [f"then {names[self.across_welfare].strip()}"] if self.across_welfare else []
        details += [f"across {self.fair_across}"] if self.fair_across else []
        details += [f"from {','.join(self.reference)}"] if self.reference else []
        details += ["relative to the log"] * self.relative
        whose = "per episode" if self.criterion == "episode" else "of mean returns"
        return f"welfare {whose} ({', '.join(details)})"
