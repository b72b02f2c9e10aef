"""Errors that a user can mend. The command line prints them and exits with status 2."""


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the mend."""


class ModelFileError(InputError):
    """A model file that is damaged, altered or too new."""
