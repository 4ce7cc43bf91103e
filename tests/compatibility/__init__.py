"""What a release offered and stored still works. README.md says what each release's folder holds."""
