"""Social welfare functions of a vector of returns. `config/welfare.py` lists them, and each has a file."""
