from . import congestion, connecting, faults, healthy
from .stage import MS, SCENES, US, B, Scene

__all__ = ["B", "MS", "SCENES", "US", "Scene", "congestion", "connecting", "faults", "healthy"]
