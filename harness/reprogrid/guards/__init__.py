"""Models and scripts that are named on a command line, as scenarios that must run and be right."""
