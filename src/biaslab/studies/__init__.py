"""Many simulated fits at once: recovery, calibration and sample-size planning."""
