"""The welfares that `--welfare` names."""

ALPHA_FAIR = "alpha"
PIECEWISE = "piecewise"
MAX_MIN = "maxmin"
GINI = "gini"
# Classes are named, not imported, so that reading settings never loads JAX.
WELFARES = {
    ALPHA_FAIR: "fairdice.welfare.alpha_fair:AlphaFair",
    MAX_MIN: "fairdice.welfare.gini:MaxMin",
    GINI: "fairdice.welfare.gini:Gini",
    PIECEWISE: "fairdice.welfare.piecewise:Piecewise",
}
BY_RANK = (MAX_MIN, GINI)
"""Those that compare one objective's return with another's."""


def welfare_name(welfare: str, u_nonlinearity: str) -> str:
    """`--u_nonlinearity` is FairDICE's flag for the piecewise welfare."""
    return welfare if u_nonlinearity == "log" else PIECEWISE
