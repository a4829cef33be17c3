"""The queue of edits, and the page that shows it."""
