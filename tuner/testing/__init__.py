"""Tests that a plug-in inherits."""

from tuner.testing.families import FamilyContract
from tuner.testing.strategies import StrategyContract

__all__ = ["FamilyContract", "StrategyContract"]
