"""What the configured steps need from the reader, which knows none of them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class InputRequirements:
    required_fields: tuple[str, ...] = ()
    """Fields that the config names. A run fails if no new record has one of them."""
    optional_fields: tuple[str, ...] = ()
    """Fields that are read if present. The reader unifies their letter case too."""
    needs_line_numbers: bool = False
    """Line numbers must be final while cleaning, so a file is not split into byte ranges."""
    needs_update_times: bool = False
    """The ledger's `time` column must hold `input.updated_at`."""
    needs_small_tasks: bool = False
    """A step runs a model, so even a small input is worth spreading over the workers."""

    def __or__(self, other: InputRequirements) -> InputRequirements:
        return InputRequirements(
            self.required_fields + other.required_fields,
            self.optional_fields + other.optional_fields,
            self.needs_line_numbers or other.needs_line_numbers,
            self.needs_update_times or other.needs_update_times,
            self.needs_small_tasks or other.needs_small_tasks,
        )


NO_REQUIREMENTS = InputRequirements()
