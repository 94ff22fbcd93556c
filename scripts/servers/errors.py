from click import ClickException


class ServerError(ClickException):
    """A program could not be fetched, started or stopped. The message is meant for the user."""


class PortTaken(ServerError):
    """Something else took a server's port."""
