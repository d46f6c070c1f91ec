"""What samplers draw from: the one log density, rows in tiles, and compiled sums over them."""
