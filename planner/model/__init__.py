"""What a model is, how it is checked and measured, and adapters that make one."""
