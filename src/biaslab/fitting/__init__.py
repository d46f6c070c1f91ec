"""Fitting a process to a table, and what can be done with the result."""
