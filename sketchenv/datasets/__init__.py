"""Expert demonstrations as datasets: EASEL-Data, chat samples for any env, and Minari."""
