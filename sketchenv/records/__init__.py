"""Episodes as files, and what can be made from them."""
