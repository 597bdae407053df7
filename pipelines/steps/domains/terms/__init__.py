"""Maps clinical phrases to the concepts of the user's own terminology."""
