"""A local Label Studio for `askbox up`."""
