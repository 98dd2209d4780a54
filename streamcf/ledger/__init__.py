"""Stored events and what they add up to: versions, merges, erasure, returns, and one cell per item."""
