"""Chooses and pins versions, to make a new lock from a recipe and its previous lock."""
