"""Finding a posterior's modes and their curvatures, for the samplers that start from them."""
