"""Scores from evaluations that were run elsewhere, and the verdicts that they give."""
