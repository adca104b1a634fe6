"""Value residuals and tables, and the targets that they are fitted to."""
