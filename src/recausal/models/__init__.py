"""Factor models: what they minimise, how they are solved, served and stored."""
