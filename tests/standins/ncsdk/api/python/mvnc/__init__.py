"""A stand-in for NCSDK's Python package. The folder above is laid out as the vendor's archive is."""
