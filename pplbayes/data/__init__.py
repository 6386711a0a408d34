"""The user's tables and files, as typed and checked observations."""
