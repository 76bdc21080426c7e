"""Ports for a server that cannot choose its own and say which."""

import socket


def reserved_port():
    """Returns a loopback port that the system hands to nobody else for a minute.

    A port that is only found free may go to another test before the server binds it. This one is left in TIME_WAIT,
    where a server can still bind it by number.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.create_connection(listener.getsockname()):
        accepted, _ = listener.accept()
        accepted.close()  # The end that closes first is the one that waits.
        return listener.getsockname()[1]
