"""What a planned study would conclude, summed exactly over its outcomes."""
