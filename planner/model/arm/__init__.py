"""An arm as compiled code reads it: its joints, its shapes, and how near they come to things."""
