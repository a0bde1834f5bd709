"""Loading a service and measuring its replies: `bench`."""
