"""Plan a run and carry it out. The only package that imports Ray."""
