"""Finding a learner, and its config class, by the name that `--learner` takes."""

import importlib
import inspect

from fairdice.base.errors import InputError, listing, nearest
from fairdice.base.modules import import_named
from fairdice.config import learners as configs
from fairdice.config.auto import AutoConfig
from fairdice.config.learners import LearnerConfig

AUTO = "fairdice-auto"
# Classes are named, not imported, so that reading settings never loads JAX.
BUILT_IN: dict[str, tuple[str, type[LearnerConfig]]] = {
    AUTO: ("fairdice.learners.auto:Auto", AutoConfig),
    "fairdice": ("fairdice.learners.dice:Dice", configs.FairDiceConfig),
    "optidice": ("fairdice.learners.dice:Dice", configs.OptiDiceConfig),
    "fair-iql": ("fairdice.learners.iql:Iql", configs.IqlConfig),
    "fair-cql": ("fairdice.learners.cql:Cql", configs.CqlConfig),
    "bc": ("fairdice.learners.cloning:Cloning", configs.BaselineConfig),
    "fairdice-tabular": ("fairdice.learners.tabular:Tabular", configs.TabularConfig),
    "tree": ("fairdice.learners.tree:Tree", configs.TreeConfig),
    "bc-p": ("fairdice.learners.conditioned:Bcp", configs.BcpConfig),
    "morvs-p": ("fairdice.learners.conditioned:Morvs", configs.MorvsConfig),
    "modt-p": ("fairdice.learners.conditioned:Modt", configs.ModtConfig),
    "cf-fqi": ("fairdice.learners.fqi:Fqi", configs.FqiConfig),
    "fqi-full": ("fairdice.learners.fqi:FullFqi", configs.FqiConfig),
    "fqi-unaware": ("fairdice.learners.fqi:Fqi", configs.FqiConfig),
    "random": ("fairdice.learners.uniform:Uniform", configs.RandomConfig),
}


def learner_name(name: str) -> str:
    """The one spelling of a learner's name."""
    if ":" in name:
        return name
    spelled = name.strip().lower().replace("_", "-")
    if spelled not in BUILT_IN:
        raise InputError(
            f"Unknown learner {name!r}. {nearest(name, BUILT_IN)} "
            f"Choose from {listing(BUILT_IN, 20)}, or give package.module:Name."
        )
    return spelled


def learner_class(name: str) -> type:
    module, _, attribute = (BUILT_IN[name][0] if name in BUILT_IN else name).partition(":")
    try:
        cls = getattr((importlib.import_module if name in BUILT_IN else import_named)(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot load the learner {name}: {error}. Is its folder on PYTHONPATH?") from error
    lacking = [stage for stage in ("prepare", "update", "finish") if not callable(getattr(cls, stage, None))]
    if lacking:
        raise InputError(f"{name} is not a learner: it lacks {listing(lacking)}. See docs/architecture.md.")
    return cls


def config_class(name: str) -> type[LearnerConfig]:
    if name in BUILT_IN:
        return BUILT_IN[name][1]
    cls = getattr(learner_class(name), "Config", LearnerConfig)
    if not (inspect.isclass(cls) and issubclass(cls, LearnerConfig)):
        raise InputError(f"{name}.Config must be a frozen dataclass that extends fairdice.extend.LearnerConfig.")
    return cls
