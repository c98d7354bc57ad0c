"""Find the cheapest quantization recipe that stays within an accuracy limit."""
