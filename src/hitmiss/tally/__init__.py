"""All that adds up: the tables of counts, the rules for their labels, and their files."""
