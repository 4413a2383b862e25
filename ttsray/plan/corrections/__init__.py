"""The user's corrections, applied to the clips that the sources give. Each belongs to the sound that it was made for.

1. ``binding.py`` notes that sound, the correction's target, the first time that a run sees the correction.
2. ``follow.py`` finds the target among this run's recordings: under its id, or else by its samples.
3. ``edited.py`` looks for the targets that were not found in files that are edited. That would stop the run.
4. ``apply.py`` changes the clips, and ``recut.py`` their cuts.

``corrections.py`` takes these steps in turn, and says what did not fit.
"""
