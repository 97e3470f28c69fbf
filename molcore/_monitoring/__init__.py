"""What training was like, and how a batch, a file or a single case differs from it."""
