"""What every layer shares: errors, argument checks, types, the JAX runtime and threads."""
