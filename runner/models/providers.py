"""Until its last caller has moved."""

from runner.models.choice import PRESETS as PRESETS
