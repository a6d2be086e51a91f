"""Messages, prompts, and the reading of what a model replies. It knows tools, and no env."""
