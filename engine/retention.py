"""Removes a stream's state that neither its position nor an undo needs any more."""

import json

from engine.storage.store import open_store


def prune(state_url: str, stream: str, keep_receipts: set[int]) -> int:
    """Keeps what those receipts need, and all that is newer, which may be a commit in flight. Returns files removed."""
    store, folder = open_store(state_url), f"streams/{stream}"
    names = set(store.names(folder))
    needed: set[str] = set()

    def keep(receipt: int | None) -> dict[str, int | None]:
        if (name := f"{receipt}.json") not in names:
            return {}
        entry = json.loads(store.read(f"{folder}/{name}"))
        needed.update([name, *(entry["position"] or {}).get("tables", ())])
        return {"origin": entry["origin"], "parent": entry["commit"]["parent"]}

    newest = max(keep_receipts, default=0)
    newer = {name for name in names if _receipt_of(name) > newest}
    for receipt in keep_receipts | set(map(_receipt_of, newer)):
        keep(keep(keep(receipt).get("origin")).get("parent"))
    unneeded = names - needed - newer
    for name in unneeded:
        store.delete(f"{folder}/{name}")
    return len(unneeded)


def _receipt_of(name: str) -> int:
    return int(name.partition(".")[0].partition("-")[0])
