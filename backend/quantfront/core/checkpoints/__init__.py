"""What a quantized checkpoint holds, and whether a runtime can take it."""
