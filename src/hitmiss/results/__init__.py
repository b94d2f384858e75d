"""What a batch job returns: the tables that follow from a tally, and questions about them."""
