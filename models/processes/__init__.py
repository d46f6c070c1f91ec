"""The built-in processes, one module each."""
