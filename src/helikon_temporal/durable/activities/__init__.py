"""The steps of a run, as a worker carries them out. All user code runs from here."""
