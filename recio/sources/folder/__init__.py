"""Image files where they lie: folders, and lists of files."""
