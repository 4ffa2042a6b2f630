"""A reader for each way of storing rows. `choice` picks among them when a file opens."""
