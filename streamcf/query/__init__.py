"""The reading side: recommendations from a store, in any process."""

from streamcf.query.recommender import Recommender
from streamcf.query.results import Customer, Placed, Reason, Result, Rule

__all__ = ["Customer", "Placed", "Reason", "Recommender", "Result", "Rule"]
