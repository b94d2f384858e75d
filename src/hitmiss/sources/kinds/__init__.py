"""A module for each kind of source. All are imported together, so each defers its libraries."""
