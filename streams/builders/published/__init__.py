"""A recipe for each published dataset, and what they share."""
