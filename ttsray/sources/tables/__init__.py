"""Text files to lines, lines to cells, and cells to a row's fields."""
