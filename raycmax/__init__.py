"""Planning and learning with a model that is wrong in unknown places."""
