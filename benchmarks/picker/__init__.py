"""The endpoint picker behind Envoy, beside Envoy alone and our own gateway."""
