"""Whether draws can be trusted, and whether the model suits the table."""
