"""What providers and toolboxes deliver, other than Sentinel-1 GRDs."""
