"""The registry, the envelope, and one thin function a tool. The server, the commands and the Python API call these."""
