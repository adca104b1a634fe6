"""What really happened: steps, their outcomes pair by pair, and KD-trees over them."""
