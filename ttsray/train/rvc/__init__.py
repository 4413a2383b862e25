"""The items and batches of RVC and Applio."""
