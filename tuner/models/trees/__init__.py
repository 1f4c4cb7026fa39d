"""Decision trees and random forests: grown by scikit-learn, kept as plain arrays."""
