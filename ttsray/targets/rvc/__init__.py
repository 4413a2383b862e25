"""RVC and Applio: their experiment folders."""
