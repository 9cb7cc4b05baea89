"""A start's options in words."""

from engine.words import listed
from operate.models import Run

_FLAGS = {
    "without_keys": "Documents without incremental keys",
    "unprocessed": "Documents not processed in the previous run",
    "with_keys": "Documents with incremental keys",
    "failed": "What failed or never finished",
    "clear_incremental": "Incremental values cleared",
    "carry_on": "Carried on from the saved position",
    "approve": "Approved",
}
_CHOICES = {
    ("earlier_rows", "keep"): "Earlier rows kept",
    ("earlier_rows", "remove"): "Earlier rows removed",
    ("restart", "resume"): "Resumed",
    ("restart", "beginning"): "Restarted from the beginning",
    ("last_process_id", 0): "Last Process ID 0",
    ("sort", True): "Source file sorted",
    ("sort", False): "Source file not sorted",
}
_VALUES = {"reprocess_from": "Reprocess from", "reprocess_to": "Up to", "into": "Into", "source_file": "Source file"}


def options_of(run: Run) -> list[str]:
    asked = run.request
    return [
        *([f"Only {listed(asked['only'])}"] if asked.get("only") else []),
        *(words for name, words in _FLAGS.items() if asked.get(name)),
        *(words for (name, value), words in _CHOICES.items() if asked.get(name) == value),
        *(f"{words} {asked[name]}" for name, words in _VALUES.items() if asked.get(name)),
        *(f"{name} = {value}" for name, value in (asked.get("params", {}) | asked.get("new_values", {})).items()),
    ]
