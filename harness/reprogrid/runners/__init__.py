"""A job in, an observation out: in a local process, or in a container."""
