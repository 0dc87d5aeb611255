"""What a dialect asks of a session, and what it gets back."""

from dataclasses import dataclass, field

from ...engine.interface.slots import Sampling
from ..audio.format import AudioFormat
from ..models.admission import Admission
from ..models.loaded import LoadedModel, VoiceChoice
from ..streams.events import Flushed, Spoken, Starved
from ..streams.stream import InputOptions


@dataclass(frozen=True)
class StreamRequest:
    model: LoadedModel
    input: InputOptions
    admission: Admission
    voices: VoiceChoice = (None,)
    sampling: Sampling = field(default_factory=Sampling)
    format: AudioFormat = field(default_factory=AudioFormat)
    max_lead: float | None = None  # seconds by which the audio may run ahead of real time
    max_frames: int | None = None  # after which the stream ends
    # The encoder's header comes first and alone, and the encoder is not drained at the end of a segment.
    is_unbroken: bool = False
    is_file: bool = False  # With nothing to say, it still has a frame, so that players can open it.


@dataclass(slots=True)
class Chunk:
    """Audio in the format that was asked for."""

    data: bytes
    flags: int  # of `Flag`


# The times of a `Spoken` are on the clock of the chunks.
Output = Chunk | Spoken | Starved | Flushed
