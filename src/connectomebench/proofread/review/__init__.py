"""The queue of joins, and the page that shows it."""
