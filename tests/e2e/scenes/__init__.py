from . import causes, congestion, connecting, faults, healthy, networks
from .stage import MS, SCENES, US, B, Scene

__all__ = ["B", "MS", "SCENES", "US", "Scene", "causes", "congestion", "connecting", "faults", "healthy", "networks"]
