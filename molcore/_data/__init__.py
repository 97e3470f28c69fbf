"""Cases, the scale, and what is known of grades."""
