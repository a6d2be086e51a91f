"""Turns a picture of a page, with drawing on it, into strokes. `reader.py` takes the steps in order.

Only that module may be imported before a picture arrives: the others load scipy and scikit-image.
"""
