"""Wrappers that work on every env. For actions in [-1, 1], use Gymnasium's `RescaleAction`, single or vector."""

from sketchenv.wrappers.chat import ChatWrapper
from sketchenv.wrappers.curriculum import Curriculum, VectorCurriculum
from sketchenv.wrappers.recording import RecordEpisodes, VectorRecordEpisodes
from sketchenv.wrappers.stacked import StackedObservation, VectorStackedObservation
from sketchenv.wrappers.strokes import MultiStroke, VectorMultiStroke
from sketchenv.wrappers.windows import StrokeWindow, VectorStrokeWindow

__all__ = [
    "ChatWrapper",
    "Curriculum",
    "MultiStroke",
    "RecordEpisodes",
    "StackedObservation",
    "StrokeWindow",
    "VectorCurriculum",
    "VectorMultiStroke",
    "VectorRecordEpisodes",
    "VectorStackedObservation",
    "VectorStrokeWindow",
]
