"""Map and scenario files, and the model that plans on them."""
