"""List an SDK's releases, and build and cache an environment for each."""
