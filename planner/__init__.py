"""Models, the lookahead search and the strategies. Imports neither Ray nor PyTorch."""
