"""The planner, which chooses the recipe to try next. Start at planner.py."""
