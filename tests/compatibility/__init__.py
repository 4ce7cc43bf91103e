"""What a release offered and stored still works. `released/README.md` says how each file there was made."""
