"""Well-known corpora, as their archives unpack. Each module here defines ``CORPUS``, and is found by that alone."""
