"""`make trainers`: other projects' trainers take a few steps on ttsray's exports.

``checks.py`` exports with ttsray's environment. Each trainer's module then runs in the trainers' environment, follows
what the export printed, and changes only the model's size, its weights and the number of steps.
"""
