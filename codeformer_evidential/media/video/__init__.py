"""Films in and out, with their timing, colours and sound. Needs the `video` extra."""
