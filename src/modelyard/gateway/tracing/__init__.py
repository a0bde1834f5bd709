"""The request path with spans. These take the place of its classes at start-up, and only if asked for."""
