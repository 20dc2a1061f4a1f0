"""Run cells on many hosts. Dask carries the calls; which host gets which cell is decided here."""
