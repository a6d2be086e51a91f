"""The questions of Visual Sketchpad, answered with the help of code that draws."""
