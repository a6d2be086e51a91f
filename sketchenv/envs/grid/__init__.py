"""The grid worlds of VisuoThink."""
