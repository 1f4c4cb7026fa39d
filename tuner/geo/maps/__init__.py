"""Maps of classes: their legends, pictures, samples and agreement."""
