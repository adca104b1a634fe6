"""Ways through joint space: their price, and how they are found and shortened."""
