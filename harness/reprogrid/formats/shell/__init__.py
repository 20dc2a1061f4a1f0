"""A shell script as something to reduce, with the models and the sources that it names."""
