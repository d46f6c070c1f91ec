"""From estimates to conclusions, cautions and the summary."""
