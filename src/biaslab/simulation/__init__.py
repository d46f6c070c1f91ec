"""Forward simulation: the random stream, and the tables that are made from it."""
