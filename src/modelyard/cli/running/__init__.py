"""From a model's file or URI to a service that answers: `run`."""
