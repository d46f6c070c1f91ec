"""Parameter recovery: how well fits find values that are known."""
