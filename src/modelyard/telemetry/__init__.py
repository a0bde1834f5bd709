"""What the parts tell of themselves: logs, traces, and the means to serve metrics."""
