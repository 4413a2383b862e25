"""What is stored, what is missing, and the batches of work between the two. Nothing here imports Ray."""
