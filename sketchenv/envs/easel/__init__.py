"""The tasks of EASEL: painting with a Bezier brush."""
