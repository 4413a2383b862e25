"""RVC and Applio: their experiment folders, items and batches."""
