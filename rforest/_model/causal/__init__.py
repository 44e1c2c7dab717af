"""The causal forest: centring, the forest of effects, and what follows from its estimates."""
