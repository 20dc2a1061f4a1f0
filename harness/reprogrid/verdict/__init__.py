"""Pure functions from what an attempt did to what that means."""
