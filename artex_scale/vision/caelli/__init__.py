"""Caelli's model of texture segmentation: detectors, then impletion until it settles."""
