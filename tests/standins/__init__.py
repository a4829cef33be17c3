"""Loopback stand-ins for the services that the project talks to."""
