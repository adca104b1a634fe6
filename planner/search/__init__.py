"""The one A*: its kernels, its two outer loops, and a plain version to compare with."""
