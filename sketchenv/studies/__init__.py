"""Many training runs at once, and the report that compares them."""
