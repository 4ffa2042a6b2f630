"""Transforms of whole batches, with a draw of their own for each row."""

from streams.seeding import generator, uniform
from streams.transforms.base import Transform
from streams.transforms.choices import Maybe, OneOf
from streams.transforms.classes import ClassIndex, OneHot
from streams.transforms.compose import Compose
from streams.transforms.functions import BatchFunction, RowFunction
from streams.transforms.images.blur import GaussianBlur
from streams.transforms.images.channels import ChannelsFirst, ChannelsLast
from streams.transforms.images.colour import ColorJitter, Grayscale
from streams.transforms.images.erase import Erase
from streams.transforms.images.randaugment import RandAugment
from streams.transforms.images.resize import Resize, ResizedCrop
from streams.transforms.images.turns import Rot90, Rotate
from streams.transforms.images.windows import CenterCrop, Crop, Cutout, Flip, Shift
from streams.transforms.images.zoom import Zoom
from streams.transforms.padding import Pad
from streams.transforms.repeat import Repeat
from streams.transforms.statistics import ZCA, ContrastNormalize, Normalize
from streams.transforms.tables import Corrupt, Impute
from streams.transforms.values import Cast, Flatten, GaussianNoise, Scale
from streams.transforms.views import Views

__all__ = [
    "ZCA",
    "BatchFunction",
    "Cast",
    "CenterCrop",
    "ChannelsFirst",
    "ChannelsLast",
    "ClassIndex",
    "ColorJitter",
    "Compose",
    "ContrastNormalize",
    "Corrupt",
    "Crop",
    "Cutout",
    "Erase",
    "Flatten",
    "Flip",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "Impute",
    "Maybe",
    "Normalize",
    "OneHot",
    "OneOf",
    "Pad",
    "RandAugment",
    "Repeat",
    "Resize",
    "ResizedCrop",
    "Rot90",
    "Rotate",
    "RowFunction",
    "Scale",
    "Shift",
    "Transform",
    "Views",
    "Zoom",
    "generator",
    "uniform",
]
