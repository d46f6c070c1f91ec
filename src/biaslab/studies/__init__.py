"""Studies of many simulated tables: recovery, calibration, classifiers and sample sizes."""
