"""The one exception type for mistakes that the user can mend."""


class Error(ValueError):
    """Bad arguments, bad data or a failed check. The message says what to do."""
