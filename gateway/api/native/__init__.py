"""voxtick's own websocket, `/v1/stream`."""
