"""Turn a row's files into what an attempt reads: built, fetched, checked and cached."""
