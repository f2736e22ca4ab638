"""The suite's jobs: what is timed, on which shapes, and against whom."""

from jobs import commands, extracts, inputs, methods, models

JOBS = [*models.JOBS, *methods.JOBS, *commands.JOBS, *inputs.JOBS, *extracts.JOBS]
