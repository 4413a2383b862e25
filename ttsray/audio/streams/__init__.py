"""Find the streams in a file whose first header does not tell the whole truth. Nothing here decodes sound."""
