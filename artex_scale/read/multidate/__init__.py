"""Scenes that are made of several dates: cubes, series and baselines."""
