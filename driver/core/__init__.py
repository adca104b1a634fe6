"""What is inside an `Agent`. `controller.py` puts the other parts together."""
