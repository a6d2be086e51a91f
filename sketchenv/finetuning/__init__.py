"""Training vision-language models, on TRL: from demonstrations, and then by RL."""
