"""Numbers as tokens: encodings, the vocabulary, and the search for the best sequence."""
