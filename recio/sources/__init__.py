"""Which bytes are each sample's image, and what else is known of it. The public names are in `recio`."""
