"""Draws the questions: plots, graphs, chess boards and geometry figures. These need no matplotlib and no font."""

SIDE = 512  # of a sketch, in pixels
INK, GREY, BLUE, RED, AMBER = (25, 25, 30), (150, 150, 155), (25, 90, 210), (215, 30, 30), (255, 205, 70)
