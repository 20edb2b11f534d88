"""The long-term fairness simulations of ml-fairness-gym (D'Amour et al., 2020; Atwood et al., 2019), batched."""
