"""The parts that plug into hindsight replay."""
