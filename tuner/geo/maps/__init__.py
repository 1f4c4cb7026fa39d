"""Maps of classes: their legends, pictures and samples."""
