"""Keeps a trainer off the network, whatever its own switches do. Python imports this in each process, workers too."""

import socket
import sys

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_CALLS = ("socket.connect", "socket.sendto", "socket.sendmsg")


def _refuse_network(event, arguments):
    if event in _LOOKUPS or (event in _CALLS and arguments[0].family != socket.AF_UNIX):
        raise ConnectionRefusedError("make trainers allows no network")


sys.addaudithook(_refuse_network)
