"""Maps as lattices over (x, y, heading): motion primitives, footprints and cell costs."""
