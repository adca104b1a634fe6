"""Run folders and checkpoints: writing them, and recovering an agent from them."""
