"""Many runs from one file, and the report that compares them: training runs, or evaluations of models."""
