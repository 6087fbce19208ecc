"""Recipes, which make one array of others, and the brief search for them that `diff` can afford."""
