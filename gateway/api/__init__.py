"""The routes. Each dialect translates between its clients' messages and a session."""
