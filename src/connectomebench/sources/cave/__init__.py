"""The `cave` source: edit histories, through caveclient and cloud-volume. docs/cave.md has the steps."""
