"""Pages, figures and tables made from finished runs."""
