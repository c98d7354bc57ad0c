"""Real servers: start or reach one, score through it and time it."""
