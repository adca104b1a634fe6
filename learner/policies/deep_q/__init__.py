"""DQN and EVA."""
