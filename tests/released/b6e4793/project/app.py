import helper

assert helper.__version__ < "3", "too new"
