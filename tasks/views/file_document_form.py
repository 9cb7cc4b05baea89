"""The form of a file document: what to read, how it is spelled, and what counts as new."""

from typing import Any

from django import forms

from engine.formats.options import TYPE_NAMES, Format
from tasks.definitions import DocumentDefinition
from tasks.ui import RadioCards, SchemaForm, Switch, show_when

# Each column's list in the preview is named with this and the column's name.
TYPE_FIELD = "type:"
_NOT_FOR_FILES = ("table", "query", "incremental_keys", "follow")
_SPELLED = {"\t": "tab", " ": "space"}
_WORDS = {
    "name": ("Name", "A Data Loader writes it to the table of this name."),
    "files": ("Files", "A name or a pattern. ** stands for any folders."),
    "primary_key": ("Primary key", "One column a line. With a key, the last version of each row wins."),
    "write": ("Write mode", "Automatic replaces in a full load, upserts with a key, and else appends."),
    "max_rejects": ("Rejected rows allowed", "At 0, a row that cannot be read or stored fails the job."),
    "settle_seconds": ("Seconds to settle", "How long a new file must keep still before it is read."),
    "columns": ("Columns to load", "One a line. Empty means all of them."),
    "filter": ("Filter", "A SQL condition, such as amount > 0."),
    "renames": ("Renames", "One a line, as name in the file: name in the target."),
}


def _cards(label: str, cards: dict[str, tuple[str, str]], icons: dict[str, str] | None = None) -> forms.ChoiceField:
    widget = RadioCards({value: about for value, (_, about) in cards.items()}, icons)
    choices = {value: title for value, (title, _) in cards.items()}
    return forms.ChoiceField(label=label, choices=choices, widget=widget, required=False)


class FormatForm(SchemaForm[Format]):
    def __init__(self, data: Any, current: Format) -> None:
        super().__init__(Format, data, current=current, prefix="format")
        for name in ("delimiter", "thousands"):
            self.initial[name] = _SPELLED.get(self.initial[name], self.initial[name])
        for name in ("delimiter", "thousands", "date_format", "header_row", "skip_footer", "sheet", "array"):
            self.fields[name].widget.attrs["placeholder"] = "Automatic"
        self.fields["sheet"].widget.attrs["list"] = "sheets"
        kinds = {"csv": "Delimited text", "excel": "Excel", "jsonl": "JSON Lines", "json": "JSON", "parquet": "Parquet"}
        for name, labels in (("kind", kinds), ("decimal", {".": "Point (19.90)", ",": "Comma (19,90)"})):
            field = self.fields[name]
            self.fields[name] = forms.ChoiceField(
                label=field.label, required=False, choices={"": "Automatic", **labels}
            )
        units = {None: "Ask if there is one", True: "True: leave it out", False: "False: load it"}
        self.fields["units_row"] = forms.NullBooleanField(
            label=self.fields["units_row"].label, required=False, widget=forms.Select(choices=units.items())
        )


class DocumentForm(SchemaForm[DocumentDefinition]):
    load = _cards(
        "What each run loads",
        {
            "files": ("New and changed files", "Each file loads once."),
            "compare": ("Changed records", "The newest file is compared with its prior version."),
            "full": ("Everything", "All files replace the table."),
        },
        {"files": "file", "compare": "compare", "full": "refresh"},
    )
    on_change = show_when(
        _cards(
            "A file changes after it was loaded. What is it?",
            {
                "replace": ("A correction", "Its earlier rows are replaced."),
                "add": ("A new delivery", "Its rows are added to the earlier ones."),
                "": ("It depends", "The job stops and asks. With a primary key, it upserts."),
            },
        ),
        "load",
        "files",
    )
    on_duplicate = show_when(
        _cards(
            "A new file has the same rows as a loaded one. What then?",
            {
                "": ("Hold it", "The job warns, and an operator decides."),
                "skip": ("Skip it", "It is a copy."),
                "load": ("Load it", "The same rows can really come twice."),
            },
        ),
        "load",
        "files",
    )
    sort = show_when(
        forms.BooleanField(
            label="Sort source file", help_text="Changes load in key order.", required=False, widget=Switch
        ),
        "load",
        "compare",
    )
    deletes = show_when(
        forms.BooleanField(
            label="Apply deletes",
            help_text="A record that leaves the file is deleted from the target. It needs a primary key.",
            required=False,
            widget=Switch,
        ),
        "load",
        "compare",
    )
    write = forms.ChoiceField(
        required=False, choices={"": "Automatic", "append": "Append", "upsert": "Upsert", "replace": "Replace"}
    )
    version = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Any, current: DocumentDefinition | None, version: int | None) -> None:
        self.format = FormatForm(data, current.format if current else Format())
        super().__init__(
            DocumentDefinition,
            data,
            current=current or {"load": "files"},
            exclude=(*_NOT_FOR_FILES, "format", "types"),
            initial={
                "version": version,
                **({"on_duplicate": ""} if current and current.on_duplicate == "hold" else {}),
            },
        )
        for name, (label, about) in _WORDS.items():
            self.fields[name].label, self.fields[name].help_text = label, about
        self.fields["files"].required = True
        self.fields["files"].widget.attrs.update(placeholder="sales/**/*.csv", spellcheck="false")
        chosen = {name.removeprefix(TYPE_FIELD): data[name] for name in data or () if name.startswith(TYPE_FIELD)}
        # A column that this preview lacks keeps its type.
        self.types = {name: kind for name, kind in (self.current.get("types", {}) | chosen).items() if kind}

    def clean(self) -> dict[str, Any]:
        self.current["types"] = self.types
        if self.format.is_valid():
            self.current["format"] = self.format.value
        else:
            self.add_error(None, "Correct the file format.")
        return super().clean()

    def type_choices(self, column: str) -> list[str]:
        return list(dict.fromkeys([*TYPE_NAMES, self.types.get(column, TYPE_NAMES[0])]))
