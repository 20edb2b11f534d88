"""From the name that `--welfare` takes to a welfare."""

import inspect
import pkgutil
import sys

from fairdice.base.errors import InputError, listing
from fairdice.base.modules import import_named
from fairdice.config.fields import Flags
from fairdice.config.welfare import WELFARES
from fairdice.maths.arrays import Array
from fairdice.welfare.gini import Gini
from fairdice.welfare.own import Own
from fairdice.welfare.welfare import Welfare


def _definition(name: str) -> object:
    if name in WELFARES:
        return pkgutil.resolve_name(WELFARES[name])
    module, colon, attribute = name.partition(":")
    if not colon:
        raise InputError(
            f"The welfare {name!r} is not among {listing(WELFARES)}. Import the module that adds it first."
        )
    if module not in sys.modules:  # the name may come from a stored policy, which must never cause an import
        raise InputError(f"The welfare {name} is not loaded. Pass --eval_welfare {name} to load it, or another name.")
    if not callable(found := getattr(sys.modules[module], attribute, None)):
        raise InputError(f"The module {module} has no function or class {attribute!r} to serve as a welfare.")
    return found


def make_welfare(
    name: str,
    alpha: float,
    preference: Array,
    sizes: Array = Welfare.sizes,
    gini_weights: tuple[float, ...] | None = None,
    steps: Array = 1.0,
) -> Welfare:
    """`steps` multiplies its k to give mean returns."""
    found = _definition(name)
    if not (inspect.isclass(found) and issubclass(found, Welfare)):
        return Own(alpha, preference, sizes, function=found, steps=steps)  # type: ignore[arg-type]
    if found is not Gini:
        return found(alpha, preference, sizes)
    if gini_weights and len(gini_weights) != len(preference):
        raise InputError(f"--gini_weights has {len(gini_weights)} entries, but there are {len(preference)} objectives.")
    return Gini(alpha, preference, sizes, weights=gini_weights)


def import_welfares(given: Flags) -> None:
    """Load the modules that the user's own flags name."""
    for flag in ("welfare", "eval_welfare"):
        module, colon, _ = str(given.get(flag)).partition(":")
        if colon and ":" not in (given.get("learner") or "") * (flag == "welfare"):
            try:
                import_named(module)
            except (ImportError, ValueError) as error:
                raise InputError(
                    f"Cannot load --{flag} {given[flag]}: {error}. Is its folder on PYTHONPATH?"
                ) from error
