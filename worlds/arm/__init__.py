"""An arm with a load and an object in its cell that its model lacks."""
