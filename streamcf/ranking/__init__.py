"""The fitted ranker: its signals, candidates and fit. Only the fit needs SciPy."""
