"""The websocket and the HTTP routes of moshi-server."""
