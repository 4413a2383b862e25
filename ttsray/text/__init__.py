"""Languages, words, word matching, books, subtitles and tokenizer files."""
