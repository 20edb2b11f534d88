"""Settings of counterfactual preprocessing."""

from dataclasses import dataclass

from fairdice.config.fields import setting

MODELS = ("auto", "linear", "quadratic", "cubic", "neural")
NOISE_MODELS = ("auto", "additive", "location-scale")
DEFAULT_UNFAIRNESS = 0.05
POPULATION = "fairdice/CounterfactualUnivariate-v0"
"""A task with a sensitive attribute, for a run that names no data."""


@dataclass(frozen=True)
class CounterfactualSettings:
    counterfactual: str | None = setting(
        None, "preprocess the log with this model of its noise (auto for cf-fqi, else off)", choices=NOISE_MODELS
    )
    cf_model: str = setting("auto", "the model of next states and rewards; auto compares the others", choices=MODELS)
    cf_mode: str = setting(
        "single", "single: the level is an input; sensitive: a fit for each level", choices=("single", "sensitive")
    )
    cf_folds: int = setting(1, "cross-fit over this many blocks of individuals", least=1, most=100)
    pool_below: int | None = setting(None, "treat all levels with fewer individuals than this as one", least=1)
    cf_by_column: bool = setting(
        True, "auto gives each kind of column its own noise model; False takes them all as numbers"
    )
    max_unfairness: float | None = setting(
        None,
        f"the largest CF metric to accept ({DEFAULT_UNFAIRNESS} with discrete columns, else no limit)",
        least=0,
        most=1,
    )
    unfairness_curve: bool = setting(False, "also score the policy at other levels of unfairness, as `compare` does")

    @property
    def by_column(self) -> bool:
        return self.counterfactual == "auto" and self.cf_by_column

    def for_scoring(self) -> "CounterfactualSettings":
        """For the learned environment. It chooses its own models, so that it does not repeat a policy's mistake."""
        return CounterfactualSettings("auto", pool_below=self.pool_below)
