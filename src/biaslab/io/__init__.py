"""Tables in; netCDF and atomic files out."""
