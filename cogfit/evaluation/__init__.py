"""The harness that compares methods on simulated people."""
