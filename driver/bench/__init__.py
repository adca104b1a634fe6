"""What `raycmax bench` measures."""
