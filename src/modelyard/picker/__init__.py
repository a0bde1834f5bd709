"""Our scheduling behind someone else's gateway: an endpoint picker for Envoy, and a prefill sidecar."""
