"""Sequential preprocessing (Wang et al.): states and rewards that do not depend on a sensitive attribute."""
