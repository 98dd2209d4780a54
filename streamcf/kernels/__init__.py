"""Arrays, compiled loops and threads. Nothing here knows about events, items or stores."""
