"""For each SDK, where it loads a model and where it runs one. The probe of the same name replays it."""
