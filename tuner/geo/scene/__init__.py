"""A scene: its files, bands, dates and masks."""
