"""What is stored, what is missing, and the parcels of work between the two. Nothing here imports Ray."""
