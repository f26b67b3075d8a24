"""The `.sigs` folder. docs/library.md gives its format."""
