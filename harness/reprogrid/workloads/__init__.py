"""The kinds of workload, and all that differs between them. Other code asks `registry.kind_of`."""
