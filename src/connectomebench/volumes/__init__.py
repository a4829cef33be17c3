"""Label and image volumes: their formats, how they lie over each other, their chunks, contacts and surfaces."""
