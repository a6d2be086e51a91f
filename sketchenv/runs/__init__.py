"""What long jobs share: a folder with its lock and settings, an allowance of paid calls, and workers."""
