"""The welfares that `--welfare` names."""

ALPHA_FAIR = "alpha"
PIECEWISE = "piecewise"
# Classes are named, not imported, so that reading settings never loads JAX.
WELFARES = {
    ALPHA_FAIR: "fairdice.welfare.alpha_fair:AlphaFair",
    PIECEWISE: "fairdice.welfare.piecewise:Piecewise",
}


def welfare_name(welfare: str, u_nonlinearity: str) -> str:
    """`--u_nonlinearity` is FairDICE's flag for the piecewise welfare."""
    return welfare if u_nonlinearity == "log" else PIECEWISE
