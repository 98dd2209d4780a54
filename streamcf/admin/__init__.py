"""Work on a whole store beside its writer: replay and verification."""
