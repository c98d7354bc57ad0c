"""Everything that needs torch: ModelOpt, the reference loader and the numerics."""
