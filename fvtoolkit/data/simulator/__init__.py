"""A seeded simulator of fingers seen in transmitted near-infrared light, from any side."""

from .devices import DEVICES, Device, random_device
from .simulate import DEFAULT_VIEWS, SimulatedImage, empty_frame, simulate_finger

__all__ = [
    "DEFAULT_VIEWS",
    "DEVICES",
    "Device",
    "SimulatedImage",
    "empty_frame",
    "random_device",
    "simulate_finger",
]
