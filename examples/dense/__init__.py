"""Three dense prediction tasks, each with a network that solves and rivals that do not."""
