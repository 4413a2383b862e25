"""Recipes as users write them, the graph of steps that each stands for, and one YAML file per target."""
