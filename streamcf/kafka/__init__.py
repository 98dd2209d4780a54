"""Kafka in and out. No other package knows the client library."""
