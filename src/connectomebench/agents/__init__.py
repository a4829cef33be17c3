"""What an agent is served, in a review and in a test alike: the tools, and the pictures that they give."""
