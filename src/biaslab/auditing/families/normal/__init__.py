"""A numeric outcome, such as pay."""
