"""Image stages: NumPy in, NumPy out, each with a declared reach."""
