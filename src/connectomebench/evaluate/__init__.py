"""The stage that asks: from items to each solver's replies."""
