"""Reads the answer to a question from prose: a word, a letter or a number."""
