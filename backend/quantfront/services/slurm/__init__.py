"""Get workers from Slurm while jobs wait. Slurm knows nothing of the jobs themselves."""
