"""Gaussian ARTMAP and Gaussian ART."""
