"""Turning a shop's own JSON messages into events, by the rules of a configuration."""
