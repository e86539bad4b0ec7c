"""Running a network on aligned crops."""
