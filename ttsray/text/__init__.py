"""Text with no model: languages, words, word matching, books and subtitles. Also a dataset's stored tokenizer."""
