"""External routing: the cluster's own Gateway sends to an LLM's pods, and a picker tells it which."""
