"""Makes the questions' tasks. A generator builds a *minimal pair*, two or more tasks that differ in one sign, edge or
piece and have different answers, and returns the one that it was asked for. What they share cannot tell the answer.
"""
