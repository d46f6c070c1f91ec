"""Known answers: population values by quadrature or simulation, for any classifier."""
