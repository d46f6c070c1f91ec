"""Making groups comparable: curves in the covariates, missing covariates, and overlap."""
