"""Run forward passes and generation, whether or not the weights fit in memory."""
