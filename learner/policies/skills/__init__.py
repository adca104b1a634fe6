"""Skills, and a manager that chooses among them."""
