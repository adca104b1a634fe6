"""The outcome model: what an action will really do here, and how likely it is to go wrong."""
