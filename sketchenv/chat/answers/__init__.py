"""Reads the answer to a question in its bare form: a word, a letter or a number."""
