"""Each quantity defined once: its true value, its draws and their summary."""
