"""Plan cells, run one, and spread many over cores and devices."""
