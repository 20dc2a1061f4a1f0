"""What a vendor receives: a folder that shows a failure without reprogrid."""
