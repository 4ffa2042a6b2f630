"""The exceptions that Fuel's classes raise under names of their own."""


class AxisLabelsMismatchError(ValueError):
    """A source's axes are not those that a transformer works on."""
