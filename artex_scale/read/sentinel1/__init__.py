"""Sentinel-1 ground range detected (GRD) products, calibrated as they are read."""
