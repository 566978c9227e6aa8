"""The iterator that training loops use. Its public names are in `recio`."""
