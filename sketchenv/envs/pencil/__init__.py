"""The suite `pencil`, whose answers are the ink itself: tracing a curve, and marking objects."""
