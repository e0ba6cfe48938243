"""A seeded simulator of fingers seen in near-infrared light, from any side and on any device."""

from .devices import DEVICES, Device
from .distractors import distractor
from .random_devices import random_device
from .simulate import DEFAULT_VIEWS, SimulatedImage, empty_frame, simulate_finger

__all__ = [
    "DEFAULT_VIEWS",
    "DEVICES",
    "Device",
    "SimulatedImage",
    "distractor",
    "empty_frame",
    "random_device",
    "simulate_finger",
]
